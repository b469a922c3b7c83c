cmake_minimum_required(VERSION 3.18)
set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug or Release")
project(gstinpaint LANGUAGES CXX)

include(runner.cmake)
find_package(PkgConfig REQUIRED)
# CMAKE_PREFIX_PATH is for ONNX Runtime: the element must link the GStreamer that will load it.
pkg_check_modules(GSTREAMER REQUIRED NO_CMAKE_PATH IMPORTED_TARGET gstreamer-video-1.0)

add_library(gstinpaint MODULE element.cpp)
set_target_properties(gstinpaint PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(gstinpaint PRIVATE runner PkgConfig::GSTREAMER)
