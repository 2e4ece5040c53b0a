# A USB webcam, through usb_cam. One camera gives tracks and loop closures, but no odometry.
launch:
  ros__parameters:
    driver: usb_cam
    image: image_raw
/**:
  ros__parameters:
    device: cuda         # fail rather than fall back to the CPU
    cameras: mono
/**/superpoint:
  ros__parameters:
    image_size: [640, 480]
