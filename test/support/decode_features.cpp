// Read a cloud from stdin, as test_features_header.py writes it, and print what the header decodes.

#include <trt_frontend/features.hpp>

#include <iomanip>
#include <iostream>
#include <iterator>

#include <sensor_msgs/msg/detail/point_cloud2__struct.hpp>

int main() {
  sensor_msgs::msg::PointCloud2 cloud;
  std::size_t fields;
  std::cin >> cloud.height >> cloud.width >> cloud.point_step >> cloud.row_step >>
      cloud.is_bigendian >> fields;
  cloud.fields.resize(fields);
  for (auto& field : cloud.fields) {
    unsigned datatype;
    std::cin >> field.name >> field.offset >> datatype >> field.count;
    field.datatype = static_cast<std::uint8_t>(datatype);
  }
  std::cin.ignore();
  cloud.data.assign(std::istreambuf_iterator<char>(std::cin), {});
  cloud.data.shrink_to_fit();  // so that the sanitizer sees a read past the end

  try {
    const auto [keypoints, descriptors, kind] = trt_frontend::decode_features(cloud);
    const auto points = trt_frontend::decode_points(cloud);
    cloud = sensor_msgs::msg::PointCloud2();  // the results own their data
    std::cout << std::setprecision(17) << kind << ' ' << descriptors.type() << ' '
              << descriptors.rows << ' ' << descriptors.cols << '\n';
    for (std::size_t i = 0; i < keypoints.size(); ++i) {
      const cv::KeyPoint& key = keypoints[i];
      std::cout << key.pt.x << ' ' << key.pt.y << ' ' << key.size << ' ' << key.angle << ' '
                << key.response << ' ' << key.octave << ' ' << key.class_id << ' '
                << points.at(i).x << ' ' << points.at(i).y << ' ' << points.at(i).z;
      cv::Mat_<float> row;
      descriptors.row(static_cast<int>(i)).convertTo(row, CV_32F);
      for (const float value : row) {
        std::cout << ' ' << value;
      }
      std::cout << '\n';
    }
  } catch (const trt_frontend::MessageError& error) {
    std::cerr << error.what();
    return 2;
  }
}
