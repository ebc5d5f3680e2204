// A stand-in for NVRTC: its "cubin" is a length and then a shared library that g++ made from the same source.
#include <nvrtc.h>
#include <stdlib.h>
#include <string.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

struct _nvrtcProgram {
    std::string source, log, image;
};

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

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char *const *) {
    std::string folder = std::filesystem::temp_directory_path() / "stand-in-XXXXXX";
    if (!mkdtemp(folder.data()))
        return NVRTC_ERROR_INTERNAL_ERROR;
    std::ofstream(folder + "/kernel.cpp") << program->source << exports_of(program->source);
    int status = system(("cd '" + folder + "' && " COMPILE " kernel.cpp -o kernel.so >log 2>&1").c_str());
    program->log = contents_of(folder + "/log");
    std::string library = contents_of(folder + "/kernel.so");
    size_t length = library.size();
    program->image = std::string((char *)&length, sizeof length) + library;
    std::filesystem::remove_all(folder);
    return status ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *, int,
                               const char *const *, const char *const *) {
    *program = new _nvrtcProgram{source, "", ""};
    return NVRTC_SUCCESS;
}

#define SUCCEED(statement) { statement; return NVRTC_SUCCESS; }
nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) SUCCEED(delete *program)
nvrtcResult nvrtcVersion(int *major, int *minor) SUCCEED(*major = 13; *minor = 0)
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram p, size_t *size) SUCCEED(*size = p->log.size() + 1)
nvrtcResult nvrtcGetProgramLog(nvrtcProgram p, char *log) SUCCEED(strcpy(log, p->log.c_str()))
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram p, size_t *size) SUCCEED(*size = p->image.size())
nvrtcResult nvrtcGetCUBIN(nvrtcProgram p, char *image) SUCCEED(p->image.copy(image, p->image.size()))
