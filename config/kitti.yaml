# KITTI odometry: wide images, a baseline of 0.54 m, and nothing nearer than the bonnet.
/**:
  ros__parameters:
    base_frame: ""       # there is no TF, so give the camera's own pose
    min_depth_m: 1.5
/**/superpoint:
  ros__parameters:
    image_size: [1242, 376]
