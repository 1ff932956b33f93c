#include "report/unused_thresholds.h"

#include "support.h"

namespace opdiff {
namespace {

TEST(Thresholds, ThoseThatMatchNoCaseAreNamed) {
  const Scratch folder;
  Store store = Store::open_for_writing(folder.path());
  store.add({1, "paddle.Tensor.cumsum()", "paddle.Tensor.cumsum", "paddle.cumsum"});
  store.add({2, R"(paddle._C_ops._run_custom_op("mine"))", "paddle._C_ops._run_custom_op"});
  store.commit();
  Settings settings;
  settings.thresholds = {{"paddle.cumsum", {}}, {"mine", {}}};
  EXPECT_EQ(unused_thresholds(settings, store), "");
  settings.thresholds = {{"paddle.cumsun", {}}, {"paddle.abs", {}}};
  EXPECT_EQ(unused_thresholds(settings, store),
            "2 thresholds matched no case: paddle.cumsun (is paddle.cumsum meant?), paddle.abs");
}

}  // namespace
}  // namespace opdiff
