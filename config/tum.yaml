# TUM RGB-D. Keep "freiburg1", 2 or 3 in a folder's name: the calibration goes by it.
launch:
  ros__parameters:
    image: /camera/rgb/image_color
    depth: /camera/depth/image
/**:
  ros__parameters:
    base_frame: ""       # give the camera's own pose, as the ground truth does
    max_depth_m: 8.0
/**/superpoint:
  ros__parameters:
    image_size: [640, 480]
