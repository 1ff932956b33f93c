# Each folder of src/ is a library. It sees the headers of the rows above its own here, and no
# others, so a circle does not compile. docs/architecture.md says what each holds.
set(layers
  base
  "os tensor"
  "case exact"
  "inputs compare generate"
  "table verdict devices"
  exec
  "recording remote/wire ulp"
  "oracles sweep"
  checks
  "store sources kernel"
  worker
  remote/http
  remote/client
  pool
  "cluster remote/server"
  run
  "report trace"
  analysis
  hunt
  "compat/paddleapitest compat/ttk")

set(lower opdiff_flags)
foreach(row IN LISTS layers)
  separate_arguments(row)
  set(libraries)
  foreach(folder IN LISTS row)
    string(REPLACE / _ library opdiff_${folder})
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${folder}/*.cpp)
    add_library(${library} STATIC ${sources})
    # An include directory that holds this folder alone.
    set(view ${PROJECT_BINARY_DIR}/include/${library})
    cmake_path(GET folder PARENT_PATH parent)
    file(MAKE_DIRECTORY ${view}/${parent})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/${folder} ${view}/${folder} SYMBOLIC)
    target_include_directories(${library} PUBLIC ${view})
    target_link_libraries(${library} PUBLIC ${lower})
    compile_in_groups(${library})
    list(APPEND libraries ${library})
  endforeach()
  set(lower ${libraries})
endforeach()

add_library(opdiff_core INTERFACE)
target_link_libraries(opdiff_core INTERFACE ${lower})

file(GLOB_RECURSE kernel_sources src/*_kernels.cpp)
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS -O3
                                                         SKIP_PRECOMPILE_HEADERS ON)
