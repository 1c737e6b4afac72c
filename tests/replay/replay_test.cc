#include "replay/replay.h"

#include <gmock/gmock.h>

#include <sstream>

#include "case/case.h"
#include "testing/built_in.h"
#include "testing/errors.h"
#include "testing/temporary_folder.h"

namespace opsweep::replay {
namespace {

using Lines = std::vector<std::string>;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::Pair;

Replay read(const std::string& text) {
  std::istringstream input(text);
  Replay replay;
  replay.read(input, "log");
  return replay;
}

Lines lines_of(const Replay& replay) {
  Lines lines;
  for (const Located& line : replay.cases) lines.push_back(line.text);
  return lines;
}

// The one case in the text, or else its first error.
std::string only(const std::string& text) {
  const Replay replay = read(text);
  if (!replay.errors.empty()) return replay.errors[0];
  return replay.cases.size() == 1 ? replay.cases[0].text : "not one case";
}

std::string driver(const std::string& flags) { return only("MIOpenDriver " + flags); }

TEST(Miopen, TakesTheDriversDefaultsAndEpsilon) {
  EXPECT_EQ(driver("bnorm"),
            "batch_norm_train shape=32x3x32x32 dtype=f32 eps=0.001 "
            "mode=per_activation input=uniform low=0 high=2");
}

TEST(Miopen, ReadsACommandHoweverItWasLoggedOrPasted) {
  const std::string clean = driver("bnormfp16 -n 2 -c 5 -H 7 -W 3 -m 1 -F 1 -r 1 -L NHWC");
  ASSERT_THAT(clean, AllOf(HasSubstr("shape=2x5x7x3"), HasSubstr("channels_last"),
                           HasSubstr("running=yes")));
  const std::string flags = " -n 2 -c 5 -H 7 -W 3 -m 1 --forw 1 -b 0 -r 1 --layout NHWC";
  for (const std::string& text : Lines{
           "MIOpen(HIP): Command [LogCmdBNorm] ./bin/MIOpenDriver bnormfp16" + flags + "\n",
           "node7 4711 MIOpen(OpenCL) (2026-01-02 03:04): Command [LogCmdBNorm] "
           "C:\\bin\\MIOpenDriver.exe bnormfp16" +
               flags + "\r\n",
           "\xEF\xBB\xBF\x1b[32m$ MIOpenDriver\x1b[0m  bnormfp16\t" + flags + " 2>&1 | tee out.log",
           "step 1 of 9\rMIOpenDriver bnormfp16" + flags + "\rstep 2 of 9",
           "#12 3.45 MIOpenDriver bnormfp16 -n 2 -c 5 -H 7 -W 3 -m 1\n\n  --run=1 --layout=NHWC",
           "Run `./MIOpenDriver bnormfp16" + flags + "`",
           "bnormfp16" + flags + " -& 1 -~ 2 -V 0 -A 2 # slow",
           "MIOpenDriver \\\r\n  bnormfp16 -n 2 -c 5 -H \\  \n> 7 -W 3 -m 1 -F 1 -r 1 -L nhwc",
           "MIOpenDriver bnormfp16 -n 2 -c 5 -H 7\n  -W 3 -m 1 -F 1\n  --run 1 -L NHWC\n\nother "
           "text",
           "MIOpenDriver bnormfp16 --batchsize 2 --in_channels=5 --in_h 7 --in_w 3 --mode 1 --forw "
           "1 --run 1 \u2014layout\u00A0NHWC",
           "MIOpenDriver bnormfp16" + flags + " && MIOpenDriver bnormfp16" + flags + " -b 1"}) {
    EXPECT_EQ(only(text), clean) << text;
  }
}

TEST(Miopen, GivesEachOperandTheTypeOfItsMix) {
  const std::vector<std::array<std::string, 4>> mixes = {{"bnorm", "f32", "f32", "f32"},
                                                         {"bnormfp16", "f16", "f32", "f16"},
                                                         {"bnormbfp16", "bf16", "f32", "bf16"},
                                                         {"bnormfp16fp32", "f16", "f16", "f32"},
                                                         {"bnormbfp16fp32", "bf16", "bf16", "f32"}};
  for (const auto& [name, data, parameters, gradients] : mixes) {
    const std::map<std::string, std::string> expected{{"x", data},           {"y", data},
                                                      {"scale", parameters}, {"bias", parameters},
                                                      {"grad", gradients},   {"dx", gradients}};
    for (const char* direction : {" -F 1 -s 1 -r 1", " -F 2 -r 1", " -b 1 -s 1 -f 3"}) {
      const Case subject = parse_case(driver(name + direction));
      for (const auto* operands : {&subject.inputs, &subject.outputs}) {
        for (const std::optional<Operand>& operand : *operands) {
          if (!operand) continue;
          EXPECT_EQ(to_string(operand->geometry.dtype()),
                    expected.contains(operand->name) ? expected.at(operand->name) : "f32")
              << subject.line << ": " << operand->name;
        }
      }
    }
  }
}

TEST(Miopen, FlagsChooseTheDirectionStatisticsAndActivation) {
  EXPECT_THAT(driver("bnorm --forw 0 -b 1 -r 1"),
              AllOf(HasSubstr("batch_norm_bw"), Not(HasSubstr("yes"))));
  EXPECT_THAT(driver("bnorm --forw 2 -s 1"),
              AllOf(HasSubstr("batch_norm_infer"), Not(HasSubstr("yes"))));
  EXPECT_THAT(driver("bnorm -F 2 -r 1 -I 1"), HasSubstr("saved=yes"));
  EXPECT_THAT(driver("bnorm -F 1 -r 1 -i 4 -Q 1"), HasSubstr("momentum=0.25"));
  EXPECT_THAT(
      driver("bnorm -D 4 -f 10 -x -0.5 -y 3 -z 1"),
      AllOf(HasSubstr("shape=32x3x4x32x32"), HasSubstr("activation=clamp min_val=-0.5 max_val=3")));
  EXPECT_THAT(driver("bnorm -f 7 -x 2"), HasSubstr("activation=clip max_val=2"));
  EXPECT_THAT(read("MIOpenDriver bnorm\nMIOpenDriver bnorm -t 1").timed_calls,
              ElementsAre(Pair(testing::_, 10)));
}

TEST(Miopen, WhatTheDriverRefusesIsAnErrorWithItsPlace) {
  EXPECT_EQ(only("\nMIOpenDriver bnorm -m 2"), "log:2: -m (--mode): 2 is not from 0 to 1");
  EXPECT_THAT(driver("bnorm -n"), HasSubstr("-n has no value"));
  EXPECT_THAT(driver("bnorm -n -c 3"), HasSubstr("-n has no value"));
  EXPECT_THAT(driver("bnorm -n two"), HasSubstr("'two' is not a number"));
  EXPECT_THAT(driver("bnorm --layuot NHWC"), HasSubstr("did you mean '--layout'"));
  EXPECT_THAT(driver("bnorm -n 2\n  --lyout NHWC"), HasSubstr("did you mean '--layout'"));
  EXPECT_THAT(driver("bnorm -L CHWN"), HasSubstr("unknown layout"));
  EXPECT_THAT(driver("bnorm -I 1"), HasSubstr("-I 1 needs --forw 2"));
  EXPECT_THAT(driver("bnorm -F 1 -Q 1"), HasSubstr("-Q 1 needs"));
  EXPECT_THAT(driver("bnorm -n 1" + std::string(70000, ' ') + "-c 9"), HasSubstr("past the limit"));
  EXPECT_ERROR(Error, read(std::string("\xFF\xFEM\0I\0", 6)), "log is UTF-16");
}

TEST(Replay, CountsAndNamesWhatItLeavesOut) {
  const Replay replay = read(
      "Epoch 1: we run MIOpenDriver on elu_bw later\n"
      "./bin/MIOpenDriver convfp16 -n 8 -c 3\n./bin/MIOpenDriver convfp16 -n 4 -c 3\n"
      "./bin/MIOpenDriver ??? -M 0\nMIOpenDriver bnorm -f 2\nMIOpenDriver bnorm\nMIOpenDriver "
      "bnorm\n"
      "./benchdnn --conv --dir=FWD_B mb1ic3ih9oc4kh3\n./benchdnn --bnorm --dt=s8 ic3\n");
  EXPECT_THAT(replay.left_out,
              ElementsAre(Pair("???", 1), Pair("benchdnn --conv", 1),
                          Pair("benchdnn bnorm with --dt=s8", 1),
                          Pair("bnorm with activation -f 2", 1), Pair("convfp16", 2)));
  EXPECT_EQ(std::tuple(replay.commands, replay.cases.size(), replay.unreadable),
            std::tuple(2, 1U, 0));
}

TEST(Replay, NamesTheCasesOfOperatorsThatOpsweepLacks) {
  for (const char* text :
       {"softmax shape=2x12", "[INFO] Softmax dim=1 x.shape=2x12", "softmax M=4 dtype=bf16",
        "opsweep check 'softmax shape=3'", "opsweep check 'neg shape=3' && echo softmax shape=3"}) {
    EXPECT_THAT(read(text).left_out, ElementsAre(Pair("softmax", 1))) << text;
  }
  EXPECT_THAT(only("gelv shape=3"), HasSubstr("did you mean 'gelu'"));
}

TEST(Replay, CountsLinesThatLookLikeCommandsButAreNotRead) {
  for (const char* text :
       {"# ./bin/MIOpenDriver bnorm -n 2", "# gelu shape=3", "# benchdnn --bnorm --batch=absent",
        "gelu: shape=3", "gelu(shape=3)", "gelu 2x12", "opsweep run gelu", "MIOpenDriver -n 2 -c 3",
        "benchdnn --bnorm --dt=f32", "perf,cpu,--bnorm --dir=FWD_I mb1ic64",
        "--eltwise --alg=relu 24",
        "onednn_verbose,exec,cpu,batch_normalization,jit,forward_training,mb1ic16,0.2"}) {
    const Replay replay = read(text);
    EXPECT_THAT(replay.passed_over, ElementsAre(Pair(testing::_, 1))) << text;
    EXPECT_THAT(replay.first_places, ElementsAre(Pair(testing::_, "log:1"))) << text;
  }
  EXPECT_THAT(read("# MIOpenDriver bnorm -n 1 ;\\\n> MIOpenDriver bnorm -n 2").passed_over,
              ElementsAre(Pair(testing::_, 2)));
  const Replay prose = read(
      "# a note\nEpoch 1: loss=0.3 lr=0.1\nwe use gelu here\nonednn_verbose,v1,info,cpu\n"
      "opsweep check 'gelu shape=3' --backend x.py\nbenchdnn --bnorm --dt=f32 ic3");
  EXPECT_THAT(prose.first_places, testing::IsEmpty());
  EXPECT_EQ(prose.unreadable, 0);
}

TEST(Replay, ReadsOurOwnLines) {
  const std::string line = "elu_bw shape=3 dtype=f32 alpha=2 input=uniform";
  for (const std::string& text :
       Lines{"  ELU_BW alpha=2 shape=3 # why", "opsweep check --backend x.py '" + line + "'",
             R"({"case":")" + line + R"(","status":"fail"})", "# elu_bw shape=4\n" + line,
             "mem_bw = 9\ninput shape=(32,3)\n[INFO] " + line,
             "opsweep check " + line + " --backend 'x.py'"}) {
    EXPECT_EQ(only(text), line) << text;
  }
  EXPECT_THAT(only(R"({"case":"elu_bw shape=3)"), HasSubstr("not closed"));
  EXPECT_THAT(only("opsweep check 'elu_bw shape=3' --set seed=1"), HasSubstr("--set"));
  EXPECT_THAT(only("elu_wb shape=3"), HasSubstr("log:1: unknown operator 'elu_wb'"));
}

TEST(Benchdnn, DescriptorsHaveTheirDefaults) {
  EXPECT_EQ(only("./benchdnn --bnorm ic16ih7"),
            "batch_norm_train shape=2x16x7x7 dtype=f32 saved=yes eps=0.0625 input=channels "
            "scale.input=1 bias.input=0");
  EXPECT_THAT(only("ic3_mb5_iw9_eps1e-5_n\"res:conv1\""),
              AllOf(HasSubstr("shape=5x3x9 "), HasSubstr("eps=1e-05")));
  EXPECT_THAT(only("benchdnn --bnorm --dt=bf16\n  ic4ih4"), HasSubstr("dtype=bf16"));
  EXPECT_THAT(only("mb3ic2id4"), HasSubstr("shape=3x2x4x4x4 "));
  EXPECT_THAT(only("--mb=7 mb3ic2"), HasSubstr("shape=7x2 "));
  EXPECT_THAT(
      only("3:PASSED __REPRO: --bnorm --engine=cpu --dir=BWD_DW --dt=bf16 --tag=axb --flags=CR "
           "ic4ih2"),
      AllOf(HasSubstr("batch_norm_bw"), HasSubstr("param.dtype=f32"), HasSubstr("channels_last"),
            HasSubstr("activation=relu"), HasSubstr("outputs=dx+dscale")));
  EXPECT_THAT(only("--dir=FWD_I --flags=GCH ic4"),
              AllOf(HasSubstr("_infer"), HasSubstr("running=yes")));
  EXPECT_THAT(only("benchdnn --bnorm mb2ih3"), HasSubstr("gives no channels"));
  EXPECT_THAT(only("benchdnn --bnorm --flgas=C ic3"), HasSubstr("did you mean 'flags'"));
}

TEST(Benchdnn, BatchFilesMultiplyPersistResetAndInclude) {
  const test::TemporaryFolder folder;
  folder.write("shapes", "# two\nic2ih3n\"a\"\nic3ih3n\"b\"\n");
  Replay replay;
  replay.read_file(folder.write("test",
                                "--dt=f32,bf16\n--flags=,CH --batch=shapes\n"
                                "--reset --match=.*b.* --mb=9 --batch=shapes\n--batch=test"));
  const Lines lines = lines_of(replay);
  ASSERT_EQ(lines.size(), 9U);
  EXPECT_THAT(lines.back(), HasSubstr("shape=9x3x3x3 dtype=f32"));
  EXPECT_THAT(replay.errors,
              ElementsAre(AllOf(HasSubstr("test:4: "), HasSubstr("includes itself"))));
}

}  // namespace
}  // namespace opsweep::replay
