// Damaged files, unsupported models and external data.
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

#include "compiler/onnx/graph/op_table.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tests/compiler/onnx/model_text.h"
#include "tests/compiler/onnx/outcome.h"

namespace pliant::onnx {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr char kModel[] = "() { y = Identity(u8[2]{1 2}) } (y)";

class ModelFileTest : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = testing::TempDir() + "onnx_XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder_ = name;
  }
  void TearDown() override { fs::remove_all(folder_); }

  std::string Write(const std::string& name, const std::string& contents) {
    const fs::path path = folder_ / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << contents;
    return path;
  }

  // Writes kModel with its two bytes in another file.
  std::string WriteExternal(const std::string& name, const std::string& location,
                            const std::string& offset = "1") {
    onnx_schema::ModelProto model = ParseModel(kModel);
    onnx_schema::TensorProto& tensor = *model.mutable_graph()->mutable_initializer(0);
    tensor.clear_raw_data();
    tensor.set_data_location(onnx_schema::TensorProto::EXTERNAL);
    for (const auto& [key, value] : {std::pair("location", location), {"offset", offset}}) {
      auto& entry = *tensor.add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    return Write(name, model.SerializeAsString());
  }

  fs::path folder_;
};

TEST_F(ModelFileTest, EveryTruncationIsRefused) {
  const std::string bytes = ParseModel(kModel).SerializeAsString();
  EXPECT_EQ(Outcome::OfFile(Write("m.onnx", bytes)).Run(), "u8[2]{1 2}");
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THAT(Outcome::OfFile(Write("m.onnx", bytes.substr(0, size))).Ir(),
                HasSubstr("truncated"));
  }
}

TEST_F(ModelFileTest, AnLfsPointerIsRecognised) {
  const std::string path = Write("m.onnx", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(Outcome::OfFile(path).Ir(), HasSubstr("Git LFS pointer"));
  EXPECT_THAT(Outcome::OfFile(WriteExternal("n.onnx", "m.onnx")).Ir(),
              HasSubstr("Git LFS pointer"));
}

TEST_F(ModelFileTest, ExternalDataMustBeAllThere) {
  EXPECT_THAT(Outcome::OfFile(WriteExternal("m.onnx", "w.bin")).Ir(),
              HasSubstr("w.bin cannot be opened"));
  Write("w.bin", "abc");
  EXPECT_EQ(Outcome::OfFile(WriteExternal("m.onnx", "w.bin")).Run(), "u8[2]{98 99}");
  for (const char* offset : {"2", "18446744073709551615"}) {
    EXPECT_THAT(Outcome::OfFile(WriteExternal("m.onnx", "w.bin", offset)).Ir(),
                HasSubstr("has 3 bytes, too few"));
  }
  EXPECT_THAT(Outcome::OfFile(WriteExternal("m.onnx", "w.bin", "-1")).Ir(), HasSubstr("damaged"));
}

TEST_F(ModelFileTest, ExternalDataStaysInTheModelsFolder) {
  const std::string outside = Write("w.bin", "abc");
  for (const std::string& location : {outside, std::string("../w.bin")}) {
    EXPECT_THAT(Outcome::OfFile(WriteExternal("model/m.onnx", location)).Ir(),
                HasSubstr("not a path inside the model's folder"));
  }
  fs::create_symlink(outside, folder_ / "model/link");
  EXPECT_THAT(Outcome::OfFile(WriteExternal("model/m.onnx", "link")).Ir(), HasSubstr("leads out"));
}

TEST_F(ModelFileTest, NoDetourLeavesTheModelsFolder) {
  Write("model-2/w.bin", "abc");  // Its folder's name begins with that of the model's.
  Write("model/sub/w.bin", "abc");
  fs::create_directory_symlink("../model-2", folder_ / "model/out");
  fs::create_symlink("out/w.bin", folder_ / "model/two_hops");
  fs::create_symlink("sub/w.bin", folder_ / "model/in");
  fs::create_symlink("circle", folder_ / "model/circle");
  ASSERT_EQ(mkfifo((folder_ / "model/pipe").c_str(), 0600), 0);
  const std::string cases[][2] = {
      {"sub/w.bin", "u8[2]{98 99}"},
      {"./in", "u8[2]{98 99}"},
      {"out/w.bin", "leads out"},
      {"two_hops", "leads out"},
      {"sub/../../model-2/w.bin", "not a path inside"},
      {std::string("in\0", 3), "not a path inside"},
      {"", "not a path inside"},
      {"circle", "cannot be opened"},
      {"pipe", "not a regular file"},
      {"sub", "not a regular file"},
  };
  for (const auto& [location, expected] : cases) {
    EXPECT_THAT(Outcome::OfFile(WriteExternal("model/m.onnx", location)).Run(),
                HasSubstr(expected));
  }
}

TEST_F(ModelFileTest, ExternalDataCannotBeMultiplied) {
  Write("w.bin", std::string(100, 'a'));
  onnx_schema::ModelProto model = ParseModel(kModel);
  for (const int stride : {0, 1}) {
    for (int i = 0; i < 9; ++i) {
      onnx_schema::TensorProto& tensor = *model.mutable_graph()->add_initializer();
      tensor.set_name(absl::StrCat("w", stride, i));
      tensor.set_data_type(onnx_schema::TensorProto::UINT8);
      model.mutable_graph()->add_output()->set_name(tensor.name());
      tensor.add_dims(90);
      tensor.set_data_location(onnx_schema::TensorProto::EXTERNAL);
      const std::string location = "." + std::string(i + 1, '/') + "w.bin";
      for (const auto& [key, value] :
           {std::pair("location", location), {"offset", absl::StrCat(i * stride)}}) {
        auto& entry = *tensor.add_external_data();
        entry.set_key(key);
        entry.set_value(value);
      }
    }
    EXPECT_THAT(Outcome::OfFile(Write("m.onnx", model.SerializeAsString())).Run(),
                HasSubstr(stride == 0 ? "u8[2]{1 2}" : "cover more than 4 times over"));
  }
}

TEST_F(ModelFileTest, ACacheOfLinksLoads) {
  fs::create_directory(folder_ / "snapshot");
  fs::create_symlink(Write("blobs/1", "abc"), folder_ / "snapshot/w.bin");
  fs::create_symlink(WriteExternal("blobs/2", "w.bin"), folder_ / "snapshot/m.onnx");
  EXPECT_EQ(Outcome::OfFile(folder_ / "snapshot/m.onnx").Run(), "u8[2]{98 99}");

  fs::create_symlink(Write("token", "abc"), folder_ / "snapshot/other.bin");
  fs::create_symlink(WriteExternal("blobs/3", "other.bin"), folder_ / "snapshot/n.onnx");
  EXPECT_THAT(Outcome::OfFile(folder_ / "snapshot/n.onnx").Ir(), HasSubstr("leads out"));
}

TEST(SurveyTest, AllUnsupportedOpsAreListedTogether) {
  const Outcome model(R"((x: f32[1], c: bool[]) {
    a = Fancy(x)
    b = com.example.Relu(x)
    d = Gelu(x)
    y = If<then_branch=() { e = Fancy(x) } (e) else_branch=() { f = Plain(x) } (f)>(c)
  } (a, b, d, y))");
  EXPECT_THAT(model.Ir(), AllOf(HasSubstr("Fancy: 2 uses, the first in node 'a'"),
                                HasSubstr("com.example.Relu: 1 use"), HasSubstr("Plain: 1 use"),
                                HasSubstr("Gelu (in opset 18")));
}

TEST(SurveyTest, ANewerOpsetIsRefused) {
  EXPECT_EQ(Outcome(kModel, kLatestOpset).Run(), "u8[2]{1 2}");
  EXPECT_THAT(Outcome(kModel, kLatestOpset + 1).Ir(), HasSubstr("the newest that Pliant knows"));
}

TEST(SurveyTest, AbsurdNestingIsRefused) {
  onnx_schema::ModelProto model = ParseModel(kModel);
  onnx_schema::GraphProto* graph = model.mutable_graph();
  for (int i = 0; i < 100; ++i) {
    graph->add_output()->set_name("nested");
    onnx_schema::NodeProto& node = *graph->add_node();
    node.add_output("nested");
    graph = node.add_attribute()->mutable_g();
  }
  EXPECT_THAT(Outcome(model).Ir(), HasSubstr("subgraphs deep"));
}

TEST(WeightsTest, TheWrongAmountOfDataIsRefused) {
  onnx_schema::ModelProto model = ParseModel(kModel);
  model.mutable_graph()->mutable_initializer(0)->set_raw_data("abc");
  EXPECT_THAT(Outcome(model).Ir(), StartsWith("refused: initializer 'constant0' has 3 bytes"));
}

}  // namespace
}  // namespace pliant::onnx
