# Against a wheel:        cmake -B build -Dserrate_DIR="$(python -m serrate --cmake-dir)"
# Against an install:     cmake -B build -DCMAKE_PREFIX_PATH=<prefix>
# Against a source tree:  cmake -B build -DSERRATE_SOURCE=<clone>
cmake_minimum_required(VERSION 3.21)
project(native LANGUAGES CXX)

if(SERRATE_SOURCE)
  add_subdirectory(${SERRATE_SOURCE} serrate)
else()
  find_package(serrate REQUIRED)
endif()

add_executable(native main.cpp)
target_link_libraries(native PRIVATE serrate::serrate)
