# The orb node's defaults, under any name and namespace. Copy, edit, and pass as params_file.
/**:
  ros__parameters:
    device: auto            # cuda fails rather than fall back to the CPU
    max_keypoints: 1000
    levels: 8
    scale_factor: 1.2       # between pyramid levels
    fast_threshold: 20
    min_fast_threshold: 7   # for tiles with no corner at fast_threshold
    clahe: false            # equalise contrast first, for dark scenes
    image_transport: auto   # or raw, or compressed
