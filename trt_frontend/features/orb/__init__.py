"""ORB, with the descriptors that ORB-SLAM vocabularies were trained on."""
