# Runs while installing. It copies the libraries that an installed file needs into lib/nncc.

cmake_policy(VERSION 3.25)

# A process loads one library of each name, and the system's libstdc++ may be older than ours. The
# new name is as long as the old, so nothing else in the file moves.
function(nncc_use_own_cxx_library file)
  execute_process(COMMAND_ERROR_IS_FATAL ANY
    COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C sed -i [[s/libstdc++\.so\.6/libstdc++.nncc/g]] ${file})
endfunction()

function(nncc_bundle built source_folder)
  set(prefix $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
  file(MAKE_DIRECTORY ${prefix}/lib/nncc)
  execute_process(COMMAND ldd ${built} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "=> [^(\n]+ \\(" found "${listing}")
  list(TRANSFORM found REPLACE "^=> | \\($" "")
  foreach(library ${found})
    cmake_path(IS_PREFIX source_folder ${library} NORMALIZE is_ours)
    cmake_path(GET library FILENAME name)
    string(REPLACE libstdc++.so.6 libstdc++.nncc name ${name})
    if(is_ours)
      file(COPY_FILE ${library} ${prefix}/lib/nncc/${name})
      nncc_use_own_cxx_library(${prefix}/lib/nncc/${name})
    endif()
  endforeach()

  cmake_path(GET built FILENAME name)
  set(installed ${prefix}/lib/${name})
  if(NOT EXISTS ${installed})
    set(installed ${prefix}/bin/${name})
  endif()
  nncc_use_own_cxx_library(${installed})
  file(RPATH_SET FILE ${installed} NEW_RPATH $ORIGIN/../lib/nncc)
endfunction()
