#include "shardline/source/text/names.h"

#include <algorithm>
#include <cctype>
#include <unordered_map>
#include <unordered_set>

#include "shardline/base/text/text.h"
#include "shardline/storage/paths/path.h"

namespace shardline::source {

std::optional<dataset::Split> SplitCalled(std::string_view name) {
  const std::string word = AsciiLower(name);
  if (word == "train" || word == "training") return dataset::Split::kTrain;
  if (word == "val" || word == "valid" || word == "validation" || word == "dev") {
    return dataset::Split::kValidation;
  }
  if (word == "test" || word == "testing") return dataset::Split::kTest;
  return std::nullopt;
}

std::optional<dataset::Split> SplitInName(std::string name) {
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalpha(c) == 0; }, ' ');
  std::optional<dataset::Split> split;
  for (const std::string_view word : SplitText(name, ' ')) {
    if (const auto named = SplitCalled(word)) split = named;
  }
  return split;
}

std::string_view SharedFolder(std::string_view first, std::string_view last) {
  return storage::FolderOf({first.begin(), std::ranges::mismatch(first, last).in1});
}

std::string ExtensionOf(std::string_view path) {
  const std::string_view name = storage::NameOf(path);
  const std::size_t dot = name.rfind('.');
  return dot == std::string_view::npos ? "" : AsciiLower(name.substr(dot + 1));
}

bool HasImageExtension(std::string_view path) {
  static const std::unordered_set<std::string_view> kExtensions = {
      "avif", "bmp", "dib", "gif", "heic", "heif", "jfif", "jpe", "jpeg",
      "jpg",  "pgm", "png", "pnm", "ppm",  "tif",  "tiff", "webp"};
  return kExtensions.contains(ExtensionOf(path));
}

std::string_view WithoutImageExtension(std::string_view path) {
  return HasImageExtension(path) ? path.substr(0, path.rfind('.')) : path;
}

std::optional<std::string_view> UnreadFormatOf(std::string_view path) {
  static const std::unordered_map<std::string_view, std::string_view> kFormats = {
      {"arw", "camera raw files"},
      {"cr2", "camera raw files"},
      {"cr3", "camera raw files"},
      {"dcm", "DICOM"},
      {"dds", "DDS"},
      {"dicom", "DICOM"},
      {"dng", "camera raw files"},
      {"exr", "OpenEXR"},
      {"fit", "FITS"},
      {"fits", "FITS"},
      {"hdr", "Radiance HDR"},
      {"ico", "Windows icons"},
      {"j2k", "JPEG 2000"},
      {"jp2", "JPEG 2000"},
      {"jpx", "JPEG 2000"},
      {"jxl", "JPEG XL"},
      {"jxr", "JPEG XR"},
      {"nef", "camera raw files"},
      {"nii", "NIfTI"},
      {"orf", "camera raw files"},
      {"pam", "PAM"},
      {"pbm", "PBM"},
      {"pcx", "PCX"},
      {"pfm", "PFM"},
      {"psd", "Photoshop files"},
      {"qoi", "QOI"},
      {"raf", "camera raw files"},
      {"rw2", "camera raw files"},
      {"svg", "SVG"},
      {"tga", "TGA"}};
  if (path.ends_with(".nii.gz")) path.remove_suffix(3);
  const auto format = kFormats.find(ExtensionOf(path));
  return format == kFormats.end() ? std::nullopt : std::optional(format->second);
}

bool HasOtherExtension(std::string_view path) {
  static const std::unordered_set<std::string_view> kExtensions = {
      "7z",  "aae",    "avi",  "bat",  "bz2",   "cache", "cfg", "ckpt",     "css",      "csv",
      "db",  "doc",    "docx", "exe",  "gz",    "h5",    "htm", "html",     "idx",      "index",
      "ini", "ipynb",  "js",   "json", "jsonl", "keras", "lnk", "log",      "mat",      "md",
      "md5", "mkv",    "mov",  "mp3",  "mp4",   "npy",   "npz", "parquet",  "pb",       "pdf",
      "pkl", "pickle", "pt",   "pth",  "py",    "pyc",   "rar", "rst",      "rtf",      "sh",
      "tar", "tfrec",  "tgz",  "toml", "tsv",   "txt",   "url", "wav",      "xls",      "xlsx",
      "xml", "xmp",    "xz",   "yaml", "yml",   "zip",   "zst", "tfrecord", "tfrecords"};
  const std::string name = AsciiLower(storage::NameOf(path));
  return kExtensions.contains(ExtensionOf(name)) || name == "readme" || name == "license";
}

bool IsHidden(std::string_view name) {
  return name.starts_with('.') || name.find("/.") != std::string_view::npos;
}

bool IsSystemFile(std::string_view name) {
  static const std::unordered_set<std::string_view> kNames = {"$recycle.bin",
                                                              "@eadir",
                                                              "__macosx",
                                                              "__pycache__",
                                                              ".ds_store",
                                                              "desktop.ini",
                                                              "ehthumbs.db",
                                                              "icon\r",
                                                              "lost+found",
                                                              "thumbs.db",
                                                              "system volume information"};
  const std::string lower = AsciiLower(name);
  return lower.ends_with("_$folder$") || lower.ends_with(":zone.identifier") ||
         std::ranges::any_of(SplitText(lower, '/'),
                             [](std::string_view part) { return kNames.contains(part); });
}

void SortDistinct(std::vector<std::string>& names) {
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
}

std::string PlainName(std::string_view name) {
  std::string plain = AsciiLower(ComposeAccents(name));
  std::erase_if(plain, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; });
  return plain;
}

bool IsOneOf(std::string_view words, std::string_view name) {
  return !name.empty() && words.find(" " + PlainName(name) + " ") != std::string_view::npos;
}

bool MeansUnlabelled(std::string_view folder) {
  return PlainName(folder).starts_with("unlabel") ||
         IsOneOf(
             " nolabel nolabels notlabeled notlabelled tolabel unannotated unsorted unclassified"
             " uncategorized uncategorised ",
             folder);
}

}  // namespace shardline::source
