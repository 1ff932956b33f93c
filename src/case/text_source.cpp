#include "case/text_source.h"

#include <fcntl.h>
#include <iconv.h>
#include <lzma.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>
#include <optional>

#include "base/error.h"
#include "base/file.h"

namespace opdiff {
namespace {

using namespace std::string_view_literals;

constexpr size_t kPiece = 1 << 16;

// Turns bytes into other bytes. step() takes what it can from the front of `in`.
class Codec {
 public:
  virtual ~Codec() = default;
  // Nothing if the data is damaged.
  virtual std::optional<std::string> step(std::string& in, bool last) = 0;
};

class Xz : public Codec {
 public:
  Xz() {
    if (lzma_stream_decoder(&stream_, UINT64_MAX, LZMA_CONCATENATED) != LZMA_OK) {
      throw std::bad_alloc();
    }
  }
  ~Xz() override { lzma_end(&stream_); }

  std::optional<std::string> step(std::string& in, bool last) override {
    std::string out(ended_ ? 0 : kPiece, '\0');
    if (ended_) return out;
    stream_.next_in = reinterpret_cast<const uint8_t*>(in.data());
    stream_.avail_in = in.size();
    stream_.next_out = reinterpret_cast<uint8_t*>(out.data());
    stream_.avail_out = out.size();
    const lzma_ret status = lzma_code(&stream_, last ? LZMA_FINISH : LZMA_RUN);
    in.erase(0, in.size() - stream_.avail_in);
    out.resize(out.size() - stream_.avail_out);
    ended_ = status == LZMA_STREAM_END;
    if (!ended_ && (status != LZMA_OK || (last && out.empty()))) return std::nullopt;
    return out;
  }

 private:
  lzma_stream stream_ = LZMA_STREAM_INIT;
  bool ended_ = false;
};

class Gzip : public Codec {
 public:
  Gzip() {
    if (inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  }
  ~Gzip() override { inflateEnd(&stream_); }

  std::optional<std::string> step(std::string& in, bool last) override {
    if (between_members_ && in.empty()) return "";
    std::string out(kPiece, '\0');
    stream_.next_in = reinterpret_cast<Bytef*>(in.data());
    stream_.avail_in = in.size();
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = out.size();
    const int status = inflate(&stream_, Z_NO_FLUSH);
    in.erase(0, in.size() - stream_.avail_in);
    out.resize(out.size() - stream_.avail_out);
    between_members_ = status == Z_STREAM_END;
    if (between_members_) inflateReset(&stream_);
    const bool wants_input = status == Z_BUF_ERROR && !last;
    if (status != Z_OK && !between_members_ && !wants_input) return std::nullopt;
    return out;
  }

 private:
  z_stream stream_ = {};
  bool between_members_ = false;
};

class Recoder : public Codec {
 public:
  explicit Recoder(const char* encoding) : converter_(iconv_open("UTF-8", encoding)) {
    if (reinterpret_cast<intptr_t>(converter_) == -1) {
      throw_errno(std::string("cannot convert from ") + encoding);
    }
  }
  ~Recoder() override { iconv_close(converter_); }

  std::optional<std::string> step(std::string& in, bool last) override {
    std::string out(3 * in.size(), '\0');
    char* from = in.data();
    char* to = out.data();
    size_t from_left = in.size();
    size_t to_left = out.size();
    const bool failed = iconv(converter_, &from, &from_left, &to, &to_left) == size_t(-1);
    if (failed && (errno != EINVAL || last)) return std::nullopt;
    in.erase(0, in.size() - from_left);
    out.resize(out.size() - to_left);
    return out;
  }

 private:
  iconv_t converter_;
};

struct Signature {
  std::string_view bytes;  // '?' stands for any byte but 0
  const char* encoding;
};
// Without a mark, the zeros around the first character, which is ASCII, tell the encoding.
constexpr std::array<Signature, 6> kEncodings = {{{"\xff\xfe\0\0"sv, "UTF-32LE"},
                                                  {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                                  {"\xff\xfe"sv, "UTF-16LE"},
                                                  {"\xfe\xff"sv, "UTF-16BE"},
                                                  {"?\0"sv, "UTF-16LE"},
                                                  {"\0?"sv, "UTF-16BE"}}};

constexpr std::array<Signature, 3> kOtherArchives = {
    {{"PK\3\4", "zip"}, {"BZh?1AY&", "bzip2"}, {"\x28\xb5\x2f\xfd", "zstd"}}};

bool starts_like(std::string_view head, std::string_view signature) {
  return head.size() >= signature.size() &&
         std::equal(signature.begin(), signature.end(), head.begin(),
                    [](char wanted, char c) { return wanted == '?' ? c != 0 : c == wanted; });
}

// Reads enough of `source` to recognise it, and leaves the source as it was.
std::string peek_head(TextSource& source) {
  std::string head;
  for (std::string piece; head.size() < 8 && !(piece = source()).empty();) head += piece;
  source = [pending = head, rest = std::move(source)]() mutable {
    return pending.empty() ? rest() : std::exchange(pending, {});
  };
  return head;
}

TextSource decoded(TextSource source, std::shared_ptr<Codec> decoder, std::string complaint) {
  return [source = std::move(source), decoder = std::move(decoder),
          complaint = std::move(complaint), in = std::string(), last = false]() mutable {
    while (true) {
      if (!last && in.size() < kPiece) {
        const std::string piece = source();
        last = piece.empty();
        in += piece;
      }
      const size_t before = in.size();
      const auto out = decoder->step(in, last);
      if (!out) throw UserError(complaint);
      if (!out->empty() || (last && in.size() == before)) return *out;
    }
  };
}

}  // namespace

TextSource open_text(const std::string& path) {
  const auto file = std::make_shared<Fd>(path == "-" ? Fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0))
                                                     : open_file(path, O_RDONLY));
  TextSource source = [file, path, ended = false]() mutable {
    if (ended) return std::string();
    std::string piece(kPiece, '\0');
    const ssize_t size = read_some(file->get(), piece.data(), piece.size());
    if (size < 0) throw_errno("cannot read " + path);
    ended = size == 0;
    piece.resize(size);
    return piece;
  };
  return decode_text(std::move(source), path);
}

std::optional<std::string> to_utf8(std::string bytes, const char* encoding) {
  return Recoder(encoding).step(bytes, /*last=*/true);
}

TextSource decode_text(TextSource source, const std::string& path) {
  const std::string packed = peek_head(source);
  for (const auto& [signature, format] : kOtherArchives) {
    if (starts_like(packed, signature)) {
      throw UserError(path + " is a " + format + " file; give plain text, gzip or xz");
    }
  }
  const std::string damaged = path + " is damaged or cut short";
  if (packed.starts_with("\xfd"
                         "7zXZ")) {
    source = decoded(std::move(source), std::make_shared<Xz>(), damaged);
  } else if (packed.starts_with("\x1f\x8b")) {
    source = decoded(std::move(source), std::make_shared<Gzip>(), damaged);
  }

  const std::string head = peek_head(source);
  for (const auto& [signature, encoding] : kEncodings) {
    if (starts_like(head, signature)) {
      return decoded(std::move(source), std::make_shared<Recoder>(encoding),
                     path + " starts like " + encoding + " text, but does not go on so");
    }
  }
  return source;
}

}  // namespace opdiff
