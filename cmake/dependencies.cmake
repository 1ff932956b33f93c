# Each library is taken from the system. Those up to SQLite are otherwise fetched at a pinned
# version; the rest are required.
include(FetchContent)

set(install_hint "Run scripts/system-packages.sh from opdiff's source; it names the packages.")

# Further arguments go to FetchContent_Declare.
function(opdiff_fetch name url)
  get_filename_component(file ${url} NAME)
  set(archive ${CMAKE_BINARY_DIR}/downloads/${name}-${file})
  if(NOT EXISTS ${archive})
    file(DOWNLOAD ${url} ${archive} STATUS status INACTIVITY_TIMEOUT 30)
    list(GET status 0 failed)
    if(failed)
      file(REMOVE ${archive})
      message(FATAL_ERROR "${name} is not installed and could not be fetched.\n${install_hint}")
    endif()
  endif()
  FetchContent_Declare(${name} URL ${archive} DOWNLOAD_EXTRACT_TIMESTAMP ON ${ARGN})
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

add_library(opdiff_dependencies INTERFACE)
set(github https://github.com)
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW)

find_package(hwy 1.0.3 CONFIG QUIET)
if(hwy_FOUND)
  target_link_libraries(opdiff_dependencies INTERFACE hwy::hwy)
else()
  foreach(part CONTRIB EXAMPLES INSTALL TESTS)
    set(HWY_ENABLE_${part} OFF CACHE BOOL "")
  endforeach()
  opdiff_fetch(highway ${github}/google/highway/archive/refs/tags/1.0.3.tar.gz)
  target_link_libraries(opdiff_dependencies INTERFACE hwy)
endif()

find_package(fmt 9 CONFIG QUIET)
if(NOT fmt_FOUND)
  opdiff_fetch(fmt ${github}/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz)
endif()

find_package(nlohmann_json 3.11 CONFIG QUIET)
if(NOT nlohmann_json_FOUND)
  opdiff_fetch(json ${github}/nlohmann/json/releases/download/v3.11.2/json.tar.xz)
endif()

find_package(CLI11 CONFIG QUIET)
if(NOT CLI11_FOUND)
  opdiff_fetch(cli11 ${github}/CLIUtils/CLI11/archive/refs/tags/v2.1.2.tar.gz)
endif()

find_package(yaml-cpp CONFIG QUIET)
if(NOT yaml-cpp_FOUND)
  opdiff_fetch(yaml ${github}/jbeder/yaml-cpp/archive/refs/tags/0.8.0.tar.gz)
endif()
# The target gained its namespace in 0.8.
target_link_libraries(opdiff_dependencies INTERFACE
                      $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)

find_path(XXHASH_INCLUDE xxhash.h)
if(NOT XXHASH_INCLUDE)
  opdiff_fetch(xxhash ${github}/Cyan4973/xxHash/archive/refs/tags/v0.8.1.tar.gz)
  set(XXHASH_INCLUDE ${xxhash_SOURCE_DIR})
endif()
target_include_directories(opdiff_dependencies SYSTEM INTERFACE ${XXHASH_INCLUDE})

find_package(SQLite3 3.35 QUIET)
if(NOT SQLite3_FOUND)
  opdiff_fetch(sqlite https://www.sqlite.org/2023/sqlite-amalgamation-3420000.zip)
  add_library(sqlite STATIC ${sqlite_SOURCE_DIR}/sqlite3.c)
  target_include_directories(sqlite SYSTEM PUBLIC ${sqlite_SOURCE_DIR})
  add_library(SQLite::SQLite3 ALIAS sqlite)
endif()

# Arguments: a header, the package that has it on Debian, and the libraries to link. CMake's own
# files for these differ between distributions; Debian's for libzip want its command-line tools.
function(opdiff_require header package)
  find_path(${package}_INCLUDE ${header})
  if(NOT ${package}_INCLUDE)
    message(FATAL_ERROR "${header} is missing, which ${package} has.\n${install_hint}")
  endif()
  target_include_directories(opdiff_dependencies SYSTEM INTERFACE ${${package}_INCLUDE})
  foreach(name ${ARGN})
    find_library(${name}_LIBRARY ${name} REQUIRED)
    target_link_libraries(opdiff_dependencies INTERFACE ${${name}_LIBRARY})
  endforeach()
endfunction()

opdiff_require(boost/beast/http.hpp libboost-dev)
opdiff_require(csv.h libcsv-dev csv)
opdiff_require(dlpack/dlpack.h libdlpack-dev)
opdiff_require(expat.h libexpat1-dev expat)
opdiff_require(lzma.h liblzma-dev lzma)
opdiff_require(openssl/ssl.h libssl-dev ssl crypto)
opdiff_require(pugixml.hpp libpugixml-dev pugixml)
opdiff_require(sha2.h libmd-dev md)
opdiff_require(unicode/ucsdet.h libicu-dev icui18n)
opdiff_require(zip.h libzip-dev zip)
opdiff_require(zlib.h zlib1g-dev z)
find_package(Threads REQUIRED)

target_link_libraries(opdiff_dependencies INTERFACE
  fmt::fmt nlohmann_json::nlohmann_json CLI11::CLI11 SQLite::SQLite3 Threads::Threads
  ${CMAKE_DL_LIBS})

# The exact reference's mathematics. Arb and FLINT are under the LGPL, so they stay shared libraries.
# From FLINT 3 on, Arb is a part of it.
find_path(ARB_INCLUDE arb.h PATH_SUFFIXES flint REQUIRED)
find_library(ARB_LIBRARY NAMES flint-arb arb flint REQUIRED)
find_package(Eigen3 3.4 CONFIG REQUIRED)
target_include_directories(opdiff_dependencies SYSTEM INTERFACE ${ARB_INCLUDE})
target_link_libraries(opdiff_dependencies INTERFACE ${ARB_LIBRARY} Eigen3::Eigen)
opdiff_require(flint/flint.h libflint-dev flint)
opdiff_require(gmp.h libgmp-dev gmp)
