# A RealSense D400's infrared pair, which is rectified.
launch:
  ros__parameters:
    driver: realsense
    image: camera/camera/infra1/image_rect_raw
    right_image: camera/camera/infra2/image_rect_raw
/**:
  ros__parameters:
    device: cuda         # fail rather than fall back to the CPU
    base_frame: camera_link
    min_depth_m: 0.2
/**/superpoint:
  ros__parameters:
    image_size: [848, 480]
/**/camera:
  ros__parameters:
    enable_color: false
    enable_depth: false
    enable_gyro: false   # the driver's node turns on whatever is not named
    enable_accel: false
    enable_infra: false
    enable_infra1: true
    enable_infra2: true
    depth_module.emitter_enabled: 0  # its dots move with the camera, and would be tracked
    depth_module.infra_profile: 848x480x30
