cmake_minimum_required(VERSION 3.20)
project(vision_msgs C CXX)

# The wheels lay ROS out under the prefix of pip's build environment.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND "${Python3_EXECUTABLE}" -c "import ament_package; print(ament_package.__path__[0])"
  OUTPUT_VARIABLE ament_package_folder
  OUTPUT_STRIP_TRAILING_WHITESPACE
  COMMAND_ERROR_IS_FATAL ANY
)
get_filename_component(ros_prefix "${ament_package_folder}/../../../.." ABSOLUTE)
list(PREPEND CMAKE_PREFIX_PATH "${ros_prefix}")
set(ENV{AMENT_PREFIX_PATH} "${ros_prefix}")

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB messages RELATIVE "${PROJECT_SOURCE_DIR}" msg/*.msg)
rosidl_generate_interfaces(${PROJECT_NAME} ${messages} DEPENDENCIES geometry_msgs std_msgs)
ament_export_dependencies(rosidl_default_runtime)
ament_package()

# These targets name include folders of the machine that built the wheels, which CMake rejects.
get_directory_property(python_targets IMPORTED_TARGETS)
list(FILTER python_targets INCLUDE REGEX "__rosidl_generator_py$")
set_property(TARGET ${python_targets} PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")
