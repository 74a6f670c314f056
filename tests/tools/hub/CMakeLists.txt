find_package(OpenSSL REQUIRED COMPONENTS Crypto)

isofuse_test(hub_test SOURCES hub_test.cc LIBRARIES isofuse_files isofuse_hub OpenSSL::Crypto)
