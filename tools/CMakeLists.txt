add_subdirectory(audio)
add_subdirectory(benchmark)
add_subdirectory(cli)
add_subdirectory(hub)
