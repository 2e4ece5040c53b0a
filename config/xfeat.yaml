# The xfeat node's defaults, under any name and namespace. Copy, edit, and pass as params_file.
/**:
  ros__parameters:
    model: ""                     # the publisher's weights, downloaded once
    device: auto                  # or cuda, to fail rather than fall back to the CPU
    precision: fp16
    max_keypoints: 1000
    score_threshold: 0.05
    nms_radius: 2                 # px
    descriptor_type: float32      # float16 and int8 make smaller messages
    max_image_size: [1920, 1280]  # larger images are shrunk to fit
    offline: false                # true fails rather than download or build at start-up
    image_transport: auto         # or raw, or compressed
