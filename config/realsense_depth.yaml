# A RealSense D400's colour camera, with depth aligned to it.
launch:
  ros__parameters:
    driver: realsense
    image: camera/camera/color/image_raw
    depth: camera/camera/aligned_depth_to_color/image_raw
/**:
  ros__parameters:
    device: cuda         # fail rather than fall back to the CPU
    base_frame: camera_link
    min_depth_m: 0.2
    max_depth_m: 8.0
/**/superpoint:
  ros__parameters:
    image_size: [640, 480]
/**/camera:
  ros__parameters:
    enable_color: true
    enable_depth: true
    enable_gyro: false   # the driver's node turns on whatever is not named
    enable_accel: false
    enable_infra: false
    enable_infra1: false
    enable_infra2: false
    enable_sync: true    # one stamp for colour and depth
    align_depth.enable: true
    rgb_camera.color_profile: 640x480x30
    depth_module.depth_profile: 848x480x30
