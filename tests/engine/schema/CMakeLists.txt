isofuse_test(schema_test
  SOURCES constraint_test.cc keywords_test.cc regex_test.cc
  LIBRARIES isofuse_contract isofuse_files isofuse_schema)

add_executable(schema_walks EXCLUDE_FROM_ALL walks_main.cc)
target_link_libraries(schema_walks PRIVATE isofuse_files isofuse_schema isofuse_testing)
isofuse_compile_options(schema_walks)
