# The static library, and all that `cmake --install` writes for the runtime.

set(NNCC_BUNDLE_FROM "" CACHE PATH "A folder of shared libraries; those needed are installed too")
if(NNCC_BUNDLE_FROM)
  # An application brings its own C++ library, which may be older than ours.
  target_link_options(nncc_runtime PRIVATE -static-libstdc++ -static-libgcc)
  set(own_cxx_library -l:libstdc++.a)
endif()

# One object in which only the C API is global, so that no name clashes with an application's.
set(static_library ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libnncc_runtime.a)
set(parts nncc_loader nncc_schedule nncc_backends nncc_kernels nncc_core)
list(TRANSFORM parts REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
add_custom_command(OUTPUT ${static_library}
  COMMAND ${CMAKE_CXX_COMPILER} -r -nostdlib -Wl,--force-group-allocation -o runtime.o
          $<TARGET_OBJECTS:nncc_api> ${archives} ${own_cxx_library}
  # A unique symbol can be made local only after it has been made weak.
  COMMAND ${CMAKE_NM} runtime.o | sed -n "s/.* u //p" > unique.txt
  COMMAND ${CMAKE_OBJCOPY} --weaken-symbols=unique.txt runtime.o
  COMMAND ${CMAKE_OBJCOPY} --strip-debug --wildcard --keep-global-symbol=nncc_* runtime.o
  COMMAND ${CMAKE_AR} rcsD ${static_library} runtime.o
  DEPENDS nncc_api $<TARGET_OBJECTS:nncc_api> ${parts} VERBATIM)
add_custom_target(nncc_runtime_static ALL DEPENDS ${static_library})

# Installs programs or shared libraries so that they work wherever the prefix is moved.
function(nncc_install component)
  install(TARGETS ${ARGN} RUNTIME DESTINATION bin COMPONENT ${component}
          LIBRARY DESTINATION lib COMPONENT ${component})
  if(NNCC_BUNDLE_FROM AND CMAKE_CROSSCOMPILING)
    # That is only the runtime, which needs nothing from its compiler's folder.
    install(CODE [[file(RPATH_REMOVE FILE $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/libnncc_runtime.so.1)]]
            COMPONENT ${component})
  elseif(NNCC_BUNDLE_FROM)
    install(SCRIPT ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/Bundle.cmake COMPONENT ${component})
    foreach(target ${ARGN})
      install(CODE "nncc_bundle([[$<TARGET_FILE:${target}>]] [[${NNCC_BUNDLE_FROM}]] [[${CMAKE_STRIP}]])"
              COMPONENT ${component})
    endforeach()
  endif()
endfunction()

# What a program that links the static library needs besides.
if(NOT NNCC_BUNDLE_FROM)
  set(private_libraries -lstdc++)
endif()
list(APPEND private_libraries -lm -ldl -lpthread)
list(JOIN private_libraries " " private_flags)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(nnccConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/nnccConfig.cmake.in nnccConfig.cmake @ONLY)
configure_file(cmake/nncc.pc.in nncc.pc @ONLY)

nncc_install(runtime nncc_runtime)
install(FILES ${static_library} DESTINATION lib COMPONENT static)
install(DIRECTORY licenses/ DESTINATION share/licenses/nncc COMPONENT runtime)
install(DIRECTORY include/ DESTINATION include COMPONENT runtime)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/nncc.pc DESTINATION lib/pkgconfig COMPONENT runtime)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/nnccConfig.cmake cmake/nnccEmbed.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/nnccConfigVersion.cmake
        DESTINATION lib/cmake/nncc COMPONENT runtime)
