# The superpoint node's defaults, under any name and namespace. Copy, edit, and pass as params_file.
/**:
  ros__parameters:
    model: ""                     # Magic Leap's weights, non-commercial: see docs/models.md
    device: auto                  # cuda fails rather than fall back to the CPU
    max_keypoints: 1000
    score_threshold: 0.005
    nms_radius: 4                 # px
    descriptor_type: float32      # float16 and int8 make smaller messages
    precision: fp16
    image_size: [752, 480]        # the engine is tuned for this: give your camera's
    max_image_size: [1920, 1280]  # larger images are shrunk to fit
    offline: false                # true fails rather than download or build at start-up
    image_transport: auto         # or raw, or compressed
