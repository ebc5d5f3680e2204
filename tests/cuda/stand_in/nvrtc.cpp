// A stand-in for NVRTC: its code is a shared library that g++ made from the same source.
// It is version 13.0, or 12.9 if its file is called libnvrtc.so.12.
#include <dlfcn.h>
#include <nvrtc.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include "machine.h"

struct _nvrtcProgram {
    std::string source, log, image;
    Image header;
};

static int version() {
    Dl_info self;
    dladdr((void *)version, &self);
    return std::filesystem::path(self.dli_fname).extension() == ".12" ? 12090 : 13000;
}

static std::vector<int> architectures() {
    if (version() < 13000)
        return {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 103, 120, 121};
    return {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
}

// Returns what is wrong. g++ has fixed flags, so the options have to ask for what those do.
static std::string read_options(Image &header, std::vector<std::string> options) {
    for (const char *needed : {"--std=c++17", "--fmad=false"})
        if (!std::count(options.begin(), options.end(), needed))
            return std::string("the stand-in needs ") + needed;
    bool has_headers = false;
    for (const std::string &option : options) {
        std::string name = option.substr(0, option.find('=')), value = option.substr(option.find('=') + 1);
        if (name == "--gpu-architecture") {
            for (int known : architectures())
                if (value == "sm_" + std::to_string(known) || value == "compute_" + std::to_string(known))
                    header.architecture = known, header.is_ptx = value[0] == 'c';
        } else if (name == "--include-path") {
            has_headers |= std::filesystem::exists(value + "/cuda_fp16.h");
        } else if (option != "--std=c++17" && option != "--fmad=false" && option != "--no-cache") {
            return "unrecognized option " + option;
        }
    }
    if (!header.architecture)
        return "invalid value for --gpu-architecture";
    return has_headers ? "" : "no cuda_fp16.h";
}

static std::string contents_of(const std::string &path) {
    std::ostringstream contents;
    contents << std::ifstream(path, std::ios::binary).rdbuf();
    return contents.str();
}

static std::string exports_of(const std::string &source) {
    std::string lines;
    for (size_t at = 0; (at = source.find("__global__", at)) != source.npos; at++) {
        size_t end = source.find("(const ", at), begin = source.find_last_of(" \n", end) + 1;
        lines += "\nEXPORT_KERNEL(" + source.substr(begin, end - begin) + ")";
    }
    return lines + "\n";
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
    program->log = read_options(program->header, {options, options + count});
    if (!program->log.empty())
        return NVRTC_ERROR_INVALID_OPTION;
    std::string folder = std::filesystem::temp_directory_path() / "stand-in-XXXXXX";
    if (!mkdtemp(folder.data()))
        return NVRTC_ERROR_INTERNAL_ERROR;
    std::ofstream(folder + "/kernel.cpp") << program->source << exports_of(program->source);
    int status = system(("cd '" + folder + "' && " COMPILE " kernel.cpp -o kernel.so >log 2>&1").c_str());
    program->log = contents_of(folder + "/log");
    std::string library = contents_of(folder + "/kernel.so");
    program->header.length = library.size(), program->header.version = version();
    program->image = std::string((char *)&program->header, sizeof(Image)) + library;
    std::filesystem::remove_all(folder);
    return status ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *, int,
                               const char *const *, const char *const *) {
    *program = new _nvrtcProgram{source, "", "", {}};
    return NVRTC_SUCCESS;
}

#define SUCCEED(statement) { statement; return NVRTC_SUCCESS; }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) SUCCEED(delete *program)
nvrtcResult nvrtcVersion(int *major, int *minor)
    SUCCEED(*major = version() / 1000; *minor = version() / 10 % 100)
nvrtcResult nvrtcGetNumSupportedArchs(int *count) SUCCEED(*count = architectures().size())
nvrtcResult nvrtcGetSupportedArchs(int *list) SUCCEED(for (int each : architectures()) *list++ = each)
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram p, size_t *size) SUCCEED(*size = p->log.size() + 1)
nvrtcResult nvrtcGetProgramLog(nvrtcProgram p, char *log) SUCCEED(strcpy(log, p->log.c_str()))

#define OUTPUT(KIND, ptx)                                                                                    \
    nvrtcResult nvrtcGet##KIND##Size(nvrtcProgram p, size_t *size)                                           \
        SUCCEED(*size = p->header.is_ptx == ptx ? p->image.size() : 0)                                       \
    nvrtcResult nvrtcGet##KIND(nvrtcProgram p, char *image)                                                  \
        SUCCEED(p->image.copy(image, p->header.is_ptx == ptx ? p->image.size() : 0))
OUTPUT(CUBIN, false)
OUTPUT(PTX, true)
