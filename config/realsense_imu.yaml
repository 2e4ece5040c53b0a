# The infrared pair and the IMU of a RealSense D435i or D455. The driver's TF places the IMU.
launch:
  ros__parameters:
    driver: realsense
    image: camera/camera/infra1/image_rect_raw
    right_image: camera/camera/infra2/image_rect_raw
    imu: camera/camera/imu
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
    enable_infra: false  # the driver's node turns on whatever is not named
    enable_infra1: true
    enable_infra2: true
    depth_module.emitter_enabled: 0  # its dots move with the camera, and would be tracked
    depth_module.infra_profile: 848x480x30
    enable_gyro: true
    enable_accel: true
    unite_imu_method: 2  # both on one topic, with the accelerometer interpolated
