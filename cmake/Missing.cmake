# What a build says when the system lacks something.

function(shardline_fail_for_lack_of what)
  list(JOIN ARGN " " packages)
  message(FATAL_ERROR "${what}. On Debian or Ubuntu, run this and try again:\n"
                      "  sudo apt-get install ${packages}\n")
endfunction()

# Libraries cannot be looked for without a compiler, so this names them all at once.
function(shardline_require_compiler)
  include(CheckLanguage)
  check_language(CXX)
  if(CMAKE_CXX_COMPILER)
    return()
  endif()
  unset(CMAKE_CXX_COMPILER CACHE)
  file(STRINGS ${PROJECT_SOURCE_DIR}/scripts/packages/build.txt packages REGEX "^[a-z]")
  if(SHARDLINE_PYTHON)
    list(APPEND packages python3-dev)
  endif()
  shardline_fail_for_lack_of("There is no working C++ compiler" ${packages})
endfunction()
