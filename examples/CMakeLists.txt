add_executable(chat_example chat.cc)
target_link_libraries(chat_example PRIVATE isofuse::isofuse)
