find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)

isofuse_test(hub_test
  SOURCES hub_test.cc
  LIBRARIES isofuse_hub isofuse_model_fixtures nlohmann_json::nlohmann_json OpenSSL::Crypto)
