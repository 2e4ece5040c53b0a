# EuRoC MAV. Its folders hold the calibration; its bags need calibration and right_calibration.
launch:
  ros__parameters:
    image: /cam0/image_raw
    right_image: /cam1/image_raw
/**:
  ros__parameters:
    base_frame: ""       # there is no TF, so give the camera's own pose
    min_depth_m: 0.3
    max_depth_m: 50.0
/**/superpoint:
  ros__parameters:
    image_size: [752, 480]
