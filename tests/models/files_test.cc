// The readers of GGUF, safetensors and JSON, and the weight formats.
#include <sys/resource.h>
#include <sys/stat.h>

#include <bit>
#include <chrono>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "graph/arithmetic.h"
#include "graph/formats/codebooks.h"
#include "models/files/gguf.h"
#include "models/files/json.h"
#include "models/files/safetensors.h"
#include "tests/models/fixtures.h"
#include "tests/models/gguf_bytes.h"
#include "tests/support/status_matchers.h"

namespace isofuse::testing {
namespace {

using gguf::Array, gguf::Header, gguf::Matrix, gguf::Raw, gguf::Text;
using ::testing::ElementsAre;

constexpr uint64_t kHuge = uint64_t{1} << 62;

absl::Status ReadGgufBytes(std::string_view bytes) {
  const Scratch scratch;
  ASSIGN_OR_RETURN(const Gguf file, Gguf::Open(scratch.Write("a.gguf", bytes)));
  return file.ReadTensors().status();
}

absl::Status ReadSafetensorsBytes(std::string_view bytes) {
  const Scratch scratch;
  Tensors tensors;
  return ReadSafetensors(scratch.Write("a.safetensors", bytes), tensors);
}

absl::Status ReadOneSafetensor(const std::string& fields) {
  return ReadSafetensorsBytes(Text(R"({"t": {)" + fields + "}}") + std::string(16, '\0'));
}

int64_t PeakBytes() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * int64_t{1024};
}

TEST(Formats, DecodeExactlyAsTheGgufPackageDoes) {
  ASSERT_OK_AND_ASSIGN(const Gguf file, Gguf::Open(FixtureModel("../formats/decoded.gguf")));
  ASSERT_OK_AND_ASSIGN(const Tensors tensors, file.ReadTensors());
  for (const FormatInfo& info : AllFormats()) {
    const std::string name(info.name);
    ASSERT_EQ(tensors.at(name).format, info.format);
    const std::vector<float> ours = tensors.at(name).Decode();
    const std::vector<float> theirs = tensors.at(name + ".decoded").Decode();
    ASSERT_EQ(ours.size(), theirs.size());
    for (size_t i = 0; i < ours.size(); ++i) {
      ASSERT_EQ(std::bit_cast<uint32_t>(ours[i]), std::bit_cast<uint32_t>(theirs[i]))
          << name << " weight " << i;
    }
  }
}

TEST(Formats, HaveTheGgufPackagesCodebooks) {
  ASSERT_OK_AND_ASSIGN(const Gguf file, Gguf::Open(FixtureModel("../formats/decoded.gguf")));
  ASSERT_OK_AND_ASSIGN(const Tensors tensors, file.ReadTensors());
  const auto expect = [&](const std::string& name, auto book, float factor = 1, float shift = 0) {
    std::vector<float> ours;
    for (const auto& entry : book) {
      for (const int8_t level : entry) ours.push_back(static_cast<float>(level) / factor - shift);
    }
    EXPECT_EQ(ours, tensors.at(name + ".codebook").Decode()) << name;
  };
  expect("IQ1_S", kIq1Codebook.first(2048), 8, 0.125f);
  expect("IQ1_S", kIq1Codebook.subspan(2048), 8, -0.125f);
  expect("IQ2_XXS", kIq2XxsCodebook);
  expect("IQ2_XS", kIq2XsCodebook);
  expect("IQ2_S", kIq2SCodebook);
  expect("IQ3_XXS", kIq3XxsCodebook);
  expect("IQ3_S", kIq3SCodebook);
}

TEST(MappedFile, NamesWhatIsThereInsteadOfAFile) {
  const Scratch scratch;
  const auto open = [&](std::string_view bytes) {
    return MappedFile::Open(scratch.Write("model", bytes)).status();
  };
  EXPECT_THAT(open(""), FailsWith("model: is empty"));
  EXPECT_THAT(open("version https://git-lfs.github.com/spec/v1\n"), FailsWith("Git LFS pointer"));
  EXPECT_THAT(open("\xef\xbb\xbf\r\n<!DOCTYPE html><html>"), FailsWith("HTML page"));
  EXPECT_THAT(MappedFile::Open(scratch.path() / "absent"), FailsWith("absent: No such file"));
  ASSERT_EQ(mkfifo((scratch.path() / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(MappedFile::Open(scratch.path() / "pipe"), FailsWith("not a regular file"));
}

TEST(Gguf, ReadsTypedMetadata) {
  const Scratch scratch;
  const std::string bytes = Header(0, 7, /*version=*/2) +                   //
                            Text("small") + Raw(1) + Raw(int8_t{-3}) +      //
                            Text("large") + Raw(10) + Raw(kHuge) +          //
                            Text("real") + Raw(12) + Raw(0.5) +             //
                            Text("flag") + gguf::Bool(true) +               //
                            Text("name") + gguf::String("x") +              //
                            Text("ids") + Array(5, 2) + Raw(7) + Raw(-1) +  //
                            Text("words") + Array(8, 2) + Text("a") + Text("");
  ASSERT_OK_AND_ASSIGN(const Gguf file, Gguf::Open(scratch.Write("a.gguf", bytes)));
  EXPECT_EQ(file.Get<int>("small").value(), -3);
  EXPECT_EQ(file.Get<float>("small").value(), -3);
  EXPECT_EQ(file.Get<float>("real").value(), 0.5);
  EXPECT_TRUE(file.Get<bool>("flag").value());
  EXPECT_EQ(file.Get<std::string_view>("name").value(), "x");
  EXPECT_THAT(file.Get<std::vector<int>>("ids").value(), ElementsAre(7, -1));
  EXPECT_THAT(file.Get<std::vector<std::string_view>>("words").value(), ElementsAre("a", ""));
  EXPECT_EQ(file.GetOr("absent", 9).value(), 9);
  EXPECT_THAT(file.Get<int>("absent"), FailsWith(R"(key "absent" is missing)"));
  EXPECT_THAT(file.Get<int>("large"), FailsWith("is not a 32-bit integer"));
  EXPECT_THAT(file.GetOr("real", 9), FailsWith("is not a 32-bit integer"));
  EXPECT_THAT(file.Get<std::vector<int>>("words"), FailsWith("is not an array, each element a 32"));
}

TEST(Gguf, RefusesMalformedFiles) {
  const std::string data(128, '\0');
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"PK\3\4", "is not a GGUF file"},
      {Header(0, 0, 1), "GGUF version 1 is not supported"},
      {Header(0, 0, 3 << 24), "big-endian"},
      {Header(0, 1) + Text("a\nb") + Raw(13), R"(key "a\nb" has the unknown type 13)"},
      {Header(0, 1) + Text("k") + Array(9, 1), "nested arrays"},
      {Header(0, 2) + Text("k") + gguf::U32(1) + Text("k") + gguf::U32(1), "appears twice"},
      {Header(0, 1) + Text("general.alignment") + gguf::U32(0), "impossible alignment 0"},
      {Header(1, 0) + Matrix("t", 1, 256, 15), R"(tensor "t" has the unsupported type "Q8_K")"},
      {Header(1, 0) + Matrix("t", 1, 256, 999), "unknown type 999"},
      {Header(1, 0) + Matrix("t", 1, 48, 8) + data, "not whole Q8_0 blocks"},
      {Header(1, 0) + Matrix("t", 0, 4, 0) + data, "impossible shape [0, 4]"},
      {Header(2, 0) + Matrix("t", 1, 4, 0) + Matrix("t", 1, 4, 0) + data, "appears twice"},
  };
  for (const auto& [bytes, cause] : cases) EXPECT_THAT(ReadGgufBytes(bytes), FailsWith(cause));
}

TEST(Gguf, FindsATensorPastFourGigabytes) {
  constexpr uint64_t kOffset = (uint64_t{1} << 32) + 64;
  const Scratch scratch;
  const std::string header = Header(1, 0) + Matrix("t", 1, 2, 0, kOffset);
  const std::filesystem::path path = scratch.Write("a.gguf", header);
  resize_file(path, RoundUp(header.size(), 32) + kOffset);
  std::ofstream(path, std::ios::binary | std::ios::app) << Raw(1.5f) << Raw(-2.0f);
  ASSERT_OK_AND_ASSIGN(const Gguf file, Gguf::Open(path));
  EXPECT_THAT(file.ReadTensors().value().at("t").Decode(), ElementsAre(1.5f, -2.0f));
}

TEST(Safetensors, RefusesMalformedFiles) {
  EXPECT_OK(ReadOneSafetensor(R"("dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16])"));
  EXPECT_THAT(ReadOneSafetensor(R"("dtype": "F32", "shape": [2], "data_offsets": [0, 16])"),
              FailsWith("offsets that do not fit its shape"));
  EXPECT_THAT(ReadOneSafetensor(R"("dtype": "F8_E5M2", "shape": [2], "data_offsets": [0, 2])"),
              FailsWith(R"(unsupported type "F8_E5M2")"));
  EXPECT_THAT(ReadOneSafetensor(R"("dtype": "F32", "shape": [-1], "data_offsets": [0, 4])"),
              FailsWith("lacks a valid dtype, shape or offsets"));
  EXPECT_THAT(ReadSafetensorsBytes(Text(R"({"t": 5})")), FailsWith("lacks a valid dtype"));
  const std::string whole = R"({"dtype": "F32", "shape": [100], "data_offsets": [0, 400]})";
  EXPECT_THAT(ReadSafetensorsBytes(Text(R"({"a": )" + whole + R"(, "b": )" + whole + "}") +
                                   std::string(400, '\0')),
              FailsWith("tensors that overlap"));
  EXPECT_THAT(ReadSafetensorsBytes("PK\3\4 and the rest"), FailsWith("not a safetensors file"));
}

TEST(Files, ReportEveryCutOffDownloadAsTruncated) {
  const std::string gguf = ReadBytes(FixtureModel("mistral-q4_0.gguf"));
  const std::string safetensors = ReadBytes(FixtureModel("mistral/model.safetensors"));
  for (size_t size = 9; size < 70'000; size += 1 + size / 20) {
    EXPECT_THAT(ReadGgufBytes(gguf.substr(0, size)), FailsWith("is truncated")) << size;
    EXPECT_THAT(ReadSafetensorsBytes(safetensors.substr(0, size)), FailsWith("is truncated"));
  }
  EXPECT_THAT(ReadSafetensorsBytes(safetensors.substr(0, safetensors.size() - 1)),
              FailsWith("is truncated"));
}

TEST(Files, RefuseAbsurdSizesWithinASecondAnd200Megabytes) {
  const std::string many_values = R"({"a": [)" + std::string(kMaxJsonValues, ',');
  const int64_t peak_before = PeakBytes();
  const auto start = std::chrono::steady_clock::now();

  EXPECT_THAT(ReadGgufBytes(Header(kHuge, 0)), FailsWith("the limits are"));
  EXPECT_THAT(ReadGgufBytes(Header(0, kHuge)), FailsWith("the limits are"));
  EXPECT_THAT(ReadGgufBytes(Header(kMaxTensors, 0)), FailsWith("truncated"));
  EXPECT_THAT(ReadGgufBytes(Header(0, 1) + Raw(kHuge)), FailsWith("truncated"));
  EXPECT_THAT(ReadGgufBytes(Header(0, 1) + Text("k") + Array(8, kHuge)), FailsWith("the limit is"));
  EXPECT_THAT(ReadGgufBytes(Header(0, 1) + Text("k") + Array(8, kMaxGgufArrayLength)),
              FailsWith("truncated"));
  EXPECT_THAT(ReadGgufBytes(Header(1, 0) + Text("t") + Raw(-1)), FailsWith("dimensions"));
  EXPECT_THAT(ReadGgufBytes(Header(1, 0) + Matrix("t", kHuge, 4, 0)), FailsWith("impossible"));
  EXPECT_THAT(ReadGgufBytes(Header(1, 0) + Matrix("t", 1, 4, 0, ~uint64_t{15}) + Raw(kHuge)),
              FailsWith("truncated"));
  EXPECT_THAT(ReadSafetensorsBytes(Raw(kHuge) + "{}"), FailsWith("the limit is"));
  EXPECT_THAT(ReadOneSafetensor(
                  R"("dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 0])"),
              FailsWith("impossible shape"));
  EXPECT_THAT(ParseJsonObject(std::string(100'000, '['), "f").status(), FailsWith("nests deeper"));
  EXPECT_THAT(ParseJsonObject(many_values, "f").status(), FailsWith("values"));
  const Scratch scratch;
  const std::filesystem::path sparse = scratch.Write("config.json", "{");
  resize_file(sparse, size_t{1} << 30);
  EXPECT_THAT(ReadJsonFile(sparse).status(), FailsWith("the limit is"));
  resize_file(sparse, kMaxSettingsBytes + 1);
  EXPECT_THAT(GraphOf(scratch.path()), FailsWith("the limit is 8388608"));

  EXPECT_LT(std::chrono::steady_clock::now() - start, std::chrono::seconds(1));
  EXPECT_LT(PeakBytes() - peak_before, 200'000'000);
}

TEST(Files, GiveAGraphOrOneLineWhateverByteOfAHeaderIsWrong) {
  const Scratch scratch("mistral");
  std::mt19937 random(1);
  int refused = 0;
  for (const char* name : {"layouts/aligned-64.gguf", "mistral/model.safetensors"}) {
    const std::filesystem::path source = FixtureModel(name);
    const std::string original = ReadBytes(source);
    for (int trial = 0; trial < 400; ++trial) {
      std::string bytes = original;
      bytes[random() % 2000] = static_cast<char>(random());
      const std::filesystem::path path = scratch.Write(source.filename().string(), bytes);
      const absl::Status status =
          GraphOf(path.extension() == ".gguf" ? path : scratch.path()).status();
      refused += status.ok() ? 0 : 1;
      ASSERT_EQ(status.message().find('\n'), std::string::npos) << status;
    }
  }
  EXPECT_GT(refused, 600);
}

TEST(Json, ReadsFilesAsEditorsSaveThem) {
  const Scratch scratch;
  const auto read = [&](std::string_view text) { return ReadJsonFile(scratch.Write("f", text)); };
  EXPECT_EQ(read("\xef\xbb\xbf{\r\n\"a\": 1\r\n}\r\n").value()->dump(), R"({"a":1})");
  EXPECT_OK(read(R"({"brackets in a string": "\")" + std::string(100, '[') + "\"}"));
  EXPECT_THAT(read("\xff\xfe{").status(), FailsWith("UTF-16"));
  EXPECT_THAT(read(R"({"a": 1,})").status(), FailsWith("invalid JSON at byte 9"));
  EXPECT_THAT(read(R"({"a": [1)").status(), FailsWith("truncated"));
  EXPECT_THAT(read(R"({"a": 1e999})").status(), FailsWith("out of range"));
  EXPECT_THAT(read("[]").status(), FailsWith("not a JSON object"));
}

}  // namespace
}  // namespace isofuse::testing
