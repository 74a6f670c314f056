isofuse_test(graph_test SOURCES fusion_test.cc graph_test.cc LIBRARIES isofuse_graph)
