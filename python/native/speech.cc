#include "python/native/options.h"
#include "python/native/results.h"
#include "tools/audio/audio_file.h"

namespace isofuse::python {
namespace {

using Samples = nb::ndarray<const float, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

nb::dict Transcribe(const SpeechModel& model, const Samples& samples, const nb::dict& keywords,
                    nb::handle on_progress) {
  const std::span<const float> audio(samples.data(), samples.size());
  return Fields(Watched(ToTranscribeOptions(keywords), on_progress,
                        [&](const auto& options) { return model.Transcribe(audio, options); }));
}

nb::object ReadAudio(const Path& path) {
  return ToArray(
      WithoutGil([&] { return tools::audio::ReadMono(path, kSpeechSampleRate, kMaxSpeechHours); }));
}

nb::object DecodeAudio(const nb::bytes& file) {
  const std::string_view bytes(file.c_str(), file.size());
  return ToArray(WithoutGil(
      [&] { return tools::audio::DecodeMono(bytes, kSpeechSampleRate, kMaxSpeechHours); }));
}

}  // namespace

void BindSpeech(nb::module_& module) {
  module.def("read_audio", ReadAudio).def("decode_audio", DecodeAudio);
  nb::class_<SpeechModel>(module, "SpeechModel")
      .def_static("load", Load<SpeechModel>)
      .def("info", [](const SpeechModel& model) { return Fields(model.info()); })
      .def("languages", &SpeechModel::languages)
      .def("transcribe", Transcribe);
}

}  // namespace isofuse::python
