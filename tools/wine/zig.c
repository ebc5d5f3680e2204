/* Stands in for zig.exe, whose cache needs file locks that wine lacks: runs the Linux build of the same Zig. */
#include <string.h>
#include <windows.h>

int main(int count, char **words)
{
    words[0] = NATIVE_ZIG;
    for (int k = 1; k < count; k++) {
        for (char *at; (at = strchr(words[k], '\\'));)
            *at = '/';
        for (char *at; (at = strstr(words[k], "Z:/"));) /* wine's drive for the root */
            memcpy(at, "/.", 2);
    }
    int (*spawn)(char **, int waits) = (void *)GetProcAddress(GetModuleHandleA("ntdll"), "__wine_unix_spawnvp");
    return spawn(words, 1);
}
