#include "base/output_file.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/temporary_folder.h"

namespace opdiff {
namespace {

class Outputs : public testing::Test {
 protected:
  std::filesystem::path at(const std::string& name) const { return folder_.path() / name; }
  auto count_files() const {
    return std::distance(std::filesystem::directory_iterator(folder_.path()), {});
  }
  std::string refusal(const std::filesystem::path& path) const {
    try {
      write_output(path, "report: new", rules_);
    } catch (const UserError& error) {
      return error.what();
    }
    return "";
  }

  TemporaryFolder folder_{"test"};
  OutputRules rules_{"a report", [](std::string_view text) { return text.starts_with("report"); }};
};

TEST_F(Outputs, IsWholeOrAbsent) {
  write_file(at("out"), "report: old");
  const std::string piece(50'000, 'x');
  for (const bool finish : {false, true}) {
    {
      OutputFile file(at("out"), rules_);
      for (const auto& text : {piece, piece, piece + piece, piece}) file.write(text);
      EXPECT_EQ(read_file(at("out")), "report: old");
      if (finish) file.commit();
    }
    EXPECT_EQ(read_file(at("out")), finish ? std::string(250'000, 'x') : "report: old");
    EXPECT_EQ(count_files(), 1);
  }
}

TEST_F(Outputs, NeverLandsOnAnInput) {
  write_file(at("in"), "report: input");
  std::filesystem::create_symlink("in", at("soft"));
  std::filesystem::create_hard_link(at("in"), at("hard"));
  std::filesystem::create_directory_symlink(".", at("here"));
  std::filesystem::create_symlink("later", at("dangling"));
  rules_.inputs = {at("in"), at("later")};
  for (const auto* name : {"in", "soft", "hard", "here/in", "./later", "dangling"}) {
    EXPECT_THAT(refusal(at(name)), testing::HasSubstr("also uses that file")) << name;
  }
  EXPECT_EQ(read_file(at("in")), "report: input");
}

TEST_F(Outputs, ReplacesOnlyItsOwnKindOrAnEmptyFile) {
  write_file(at("notes"), "my notes");
  write_file(at("empty"), "");
  EXPECT_THAT(refusal(at("notes")), testing::HasSubstr("is not a report that opdiff wrote"));
  EXPECT_EQ(read_file(at("notes")), "my notes");
  EXPECT_EQ(refusal(at("empty")), "");
  rules_.is_earlier_output = any_content;
  EXPECT_EQ(refusal(at("notes")), "");
}

TEST_F(Outputs, KeepsLinksAndPermissions) {
  std::filesystem::create_symlink("real", at("link"));
  write_output(at("link"), "report: old", rules_);
  std::filesystem::permissions(at("real"), std::filesystem::perms::owner_all);
  EXPECT_EQ(refusal(at("link")), "");
  EXPECT_TRUE(std::filesystem::is_symlink(at("link")));
  EXPECT_EQ(read_file(at("real")), "report: new");
  EXPECT_EQ(std::filesystem::status(at("real")).permissions(), std::filesystem::perms::owner_all);
}

TEST_F(Outputs, NamesWhatIsInTheWay) {
  std::filesystem::create_symlink("loop", at("loop"));
  EXPECT_THAT(refusal(folder_.path()), testing::HasSubstr("it is a folder"));
  EXPECT_THAT(refusal(at("no/such")), testing::HasSubstr("No such file or directory"));
  EXPECT_THAT(refusal(at("loop")), testing::HasSubstr("symbolic links"));
  EXPECT_THAT(refusal("/dev/full"), testing::HasSubstr("No space left"));
}

TEST_F(Outputs, WritesIntoStreams) {
  for (const auto* name : {"-", "/dev/stdout"}) {
    testing::internal::CaptureStdout();
    std::printf("before, ");
    write_output(name, "report", rules_);
    EXPECT_EQ(testing::internal::GetCapturedStdout(), "before, report");
  }
  ASSERT_EQ(mkfifo(at("pipe").c_str(), 0600), 0);
  const Fd reader = open_file(at("pipe"), O_RDONLY | O_NONBLOCK);
  write_output(at("pipe"), "report", rules_);
  std::string received(6, ' ');
  EXPECT_EQ(read_some(reader.get(), received.data(), received.size()), 6);
  EXPECT_EQ(received, "report");
}

}  // namespace
}  // namespace opdiff
