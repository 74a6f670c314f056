isofuse_test(vulkan_test
  SOURCES cache_test.cc device_table_test.cc device_test.cc portable_test.cc schedule_test.cc
          tuning_test.cc
  LIBRARIES isofuse_op_suite isofuse_vulkan isofuse_vulkan_lowering isofuse_engine)
isofuse_unity(vulkan_test)

# On a GPU, every suite runs whole as part of its own test. On lavapipe that would take ten minutes
# for each size of subgroup, so each size gets the tests that depend on it most, and a third of the
# others. The longest are left to `on_lavapipe SIZE PROGRAM`.
function(lavapipe_test name subgroup program)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "SETTINGS;DIGESTS" "TESTS;EXCEPT")
  list(JOIN arg_TESTS ":" tests)
  list(JOIN arg_EXCEPT ":" except)
  add_test(NAME lavapipe_${subgroup}_${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/on_lavapipe ${subgroup} $<TARGET_FILE:${program}>
            --gtest_filter=${tests}-*/cpu*:*/cuda*:${except})
  set(environment ISOFUSE_VULKAN=${arg_SETTINGS} ISOFUSE_DIGESTS=${arg_DIGESTS}
                  MESA_SHADER_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR})
  set_tests_properties(lavapipe_${subgroup}_${name} PROPERTIES
    SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
endfunction()

set(everywhere RowOpsTest.* SamplingTest.* *.WholeModels/* *.LayerNorm/* *.Routes/*)
set(once *.AFlatDistribution* *.AdjustmentsChange* *.FiltersOnVocabularies*)
set(longest *.DrawsFollow* *.EveryHeadSize* *.ManySpans/* *Thousands* *.DepthsOfSeveral*
            *.GatedInEvery* *.QkvWithPairings* *.QkvInEvery* *.DepthsThatEnd* *.WithNormOf*
            *.AttentionInAWindow/* *.HeadsOf96/*)
lavapipe_test(ops 4 backend_test
  TESTS ${everywhere} AttentionTest.* RandomGraphsTest.* EXCEPT ${longest} ${once})
lavapipe_test(ops 8 backend_test SETTINGS mapped=off
  TESTS ${everywhere} ProgramTest.* VariantsTest.* ExpertsTest.* EXCEPT ${longest})
lavapipe_test(ops 16 backend_test TESTS ${everywhere} ProductTest.* EXCEPT ${longest} ${once})

lavapipe_test(recurrent 4 backend_test TESTS RecurrentTest.* FaultsTest.* EXCEPT *HeadsOf512*)
lavapipe_test(digests 4 digest_test DIGESTS 18+13 TESTS *.OfTheFixturesLogits/*)
lavapipe_test(digests 8 digest_test DIGESTS 18+0 TESTS *.OfTheFixturesLogits/* *.OfASampledReply/*)
lavapipe_test(digests 16 digest_test DIGESTS 18+8 TESTS *.OfTheFixturesLogits/*)
lavapipe_test(formats 8 backend_test TESTS FormatTest.Extreme*)

lavapipe_test(fixed_rows 4 backend_test TESTS FixedRowsTest.*Softmax* FixedRowsTest.*LayerNorm*)
lavapipe_test(fixed_rows 8 backend_test TESTS FixedRowsTest.*Attention* FixedRowsTest.Masks*)
lavapipe_test(fixed_rows 16 backend_test TESTS FixedRowsTest.Im2col* FixedRowsTest.Convolutions*)

lavapipe_test(models 4 accuracy_test TESTS *Matches*_qwen? *Matches*_gpt2 *SameBits*_qwen2)
lavapipe_test(models 8 accuracy_test
  TESTS *Matches*_gemma? *Matches*_qwen3_moe *Matches*_llama_formats_all* *SameBits*_mistral)
lavapipe_test(models 16 accuracy_test TESTS *Matches*_phi3 *Matches*_mistral* *SameBits*_llama)
lavapipe_test(newer_models 8 accuracy_test
  TESTS *Matches*_qwen35_moe *Matches*_gpt_oss *Matches*_lfm2)
lavapipe_test(adapters 8 adapter_test TESTS *.RankThree*)

lavapipe_test(device 8 vulkan_test TESTS OnVulkan.* FailingDevice.* TuneTest.*)
lavapipe_test(portable 8 vulkan_test TESTS Portable.*)
lavapipe_test(engine 8 engine_test TESTS *.RandomSchedules* *.AFailureOfEach* *.LoadingReports*
  *GraphApiTest.* *.ARandomWhisper* *.EmbeddersAgree* *.RerankersAgree* *.ASnapshotsCacheMoves*)
lavapipe_test(heads 8 engine_test SETTINGS few_tokens=32 TESTS *.HeadsGiveTheLogits*)
lavapipe_test(memory 8 engine_test SETTINGS mapped=off TESTS *MemoryTest.* EXCEPT *.NorDoOther*)

add_test(NAME lavapipe_8_verify
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/on_lavapipe 8 $<TARGET_FILE:run-model> verify -p 16 --portable --backend vulkan
          ${PROJECT_SOURCE_DIR}/tests/fixtures/models/qwen3-moe-q4_1.gguf)
set_tests_properties(lavapipe_8_verify PROPERTIES
  SKIP_RETURN_CODE 77 ENVIRONMENT MESA_SHADER_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}
  PASS_REGULAR_EXPRESSION "the least on the device [^\n]* same bits.*the CPU in place [^\n]* same bits"
  FAIL_REGULAR_EXPRESSION "DIFFER;run-model: ;Validation (Error|Warning);SYNC-HAZARD")
