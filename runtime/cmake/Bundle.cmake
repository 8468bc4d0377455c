# Runs while installing. It copies the libraries that an installed file needs into lib/nncc.

cmake_policy(VERSION 3.25)

function(nncc_bundle built source_folder strip)
  set(prefix $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
  file(MAKE_DIRECTORY ${prefix}/lib/nncc)
  execute_process(COMMAND ldd ${built} OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "=> [^(\n]+ \\(" found "${listing}")
  list(TRANSFORM found REPLACE "^=> | \\($" "")
  foreach(library ${found})
    cmake_path(IS_PREFIX source_folder ${library} NORMALIZE is_ours)
    cmake_path(GET library FILENAME name)
    if(is_ours)
      execute_process(COMMAND ${strip} ${library} -o ${prefix}/lib/nncc/${name} COMMAND_ERROR_IS_FATAL ANY)
      if(name MATCHES "^libdnnl")
        execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND ${source_folder}/../bin/python
          ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/allow_older_libstdcxx.py
          ${prefix}/lib/nncc/${name} ${prefix}/lib/nncc/${name})
      endif()
    endif()
  endforeach()

  cmake_path(GET built FILENAME name)
  set(installed ${prefix}/bin/${name})
  if(name MATCHES "\\.so")
    set(installed ${prefix}/lib/${name})
  endif()
  file(RPATH_SET FILE ${installed} NEW_RPATH $ORIGIN/../lib/nncc)
endfunction()
