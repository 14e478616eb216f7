# find_package(amdmem) gives amdmem::amdmem (shared) and amdmem::static.
get_filename_component(_amdmem_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET amdmem::amdmem)
  add_library(amdmem::amdmem SHARED IMPORTED)
  set_target_properties(amdmem::amdmem PROPERTIES
    IMPORTED_LOCATION "${_amdmem_prefix}/lib/libamdmem.so"
    IMPORTED_SONAME "libamdmem.so"
    INTERFACE_INCLUDE_DIRECTORIES "${_amdmem_prefix}/include")

  add_library(amdmem::static STATIC IMPORTED)
  set_target_properties(amdmem::static PROPERTIES
    IMPORTED_LOCATION "${_amdmem_prefix}/lib/libamdmem.a"
    INTERFACE_INCLUDE_DIRECTORIES "${_amdmem_prefix}/include"
    INTERFACE_LINK_LIBRARIES "${CMAKE_DL_LIBS};pthread;m")
endif()

unset(_amdmem_prefix)
