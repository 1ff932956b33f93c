# Most of a file's compile time goes to headers, so a folder's files are compiled a few at a time.
# Private names must therefore differ within a folder. -DOPDIFF_UNITY=OFF compiles each alone.
option(OPDIFF_UNITY "Compile the files of a folder in groups" ON)

function(compile_in_groups target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${OPDIFF_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  # Kernels include themselves, and CLI11 is enough for one unit.
  list(FILTER sources EXCLUDE REGEX "(_kernels|/command_line)\\.cpp$")
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    math(EXPR seen_${name} "${seen_${name}} + 1")
    math(EXPR group "(${seen_${name}} - 1) / 10")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name}_${group})
  endforeach()
endfunction()
