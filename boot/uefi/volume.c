#include "boot/uefi/volume.h"

#include "lib/base/format.h"
#include "lib/base/string.h"

#define WIDE_PATH_LENGTH 512
#define FAT_NAME_LIMIT   256
#define END_OF_FILE      UINT64_MAX

union entry {
    EFI_FILE_INFO info;
    char bytes[sizeof(EFI_FILE_INFO) + FAT_NAME_LIMIT * sizeof(CHAR16)];
};

static EFI_STATUS open_wide(CHAR16 *path, uint64_t mode, uint64_t attributes, EFI_FILE **file)
{
    EFI_FILE_IO_INTERFACE *volume =
        firmware_protocol(firmware_loaded_image()->DeviceHandle, (EFI_GUID)SIMPLE_FILE_SYSTEM_PROTOCOL);
    EFI_FILE *root;

    if (!volume || volume->OpenVolume(volume, &root) != EFI_SUCCESS)
        return EFI_UNSUPPORTED;
    EFI_STATUS status = root->Open(root, file, path, mode, attributes);
    root->Close(root);
    return status;
}

EFI_STATUS volume_open(const char *path, uint64_t mode, uint64_t attributes, EFI_FILE **file)
{
    CHAR16 wide[WIDE_PATH_LENGTH];

    return open_wide(firmware_widen(wide, WIDE_PATH_LENGTH, path), mode, attributes, file);
}

/* Returns the length of the program's folder in `path`, with its last backslash: 0 if it is not known. */
static size_t program_folder(CHAR16 path[WIDE_PATH_LENGTH])
{
    const EFI_DEVICE_PATH *node = firmware_loaded_image()->FilePath;
    size_t length = 0;

    /* GRUB gives the folder and the file a node each. Nodes need not be aligned. */
    while ((node = firmware_path_node(node, MEDIA_DEVICE_PATH, MEDIA_FILEPATH_DP))) {
        const uint8_t *next = (const uint8_t *)(node + 1);
        const uint8_t *end = (const uint8_t *)node + (node->Length[0] | node->Length[1] << 8);

        for (CHAR16 character = '\\'; character; next += sizeof(character)) {
            if (length == WIDE_PATH_LENGTH || end < (const uint8_t *)(node + 1))
                return 0;
            if (character == '/')
                character = '\\';
            if (character != '\\' || !length || path[length - 1] != '\\')
                path[length++] = character;
            character = next + 1 < end ? (CHAR16)(next[0] | next[1] << 8) : 0;
        }
        node = (const EFI_DEVICE_PATH *)end;
    }
    while (length && path[length - 1] != '\\')
        length--;
    return length;
}

EFI_STATUS volume_seek_tail(EFI_FILE *file, size_t size)
{
    UINT64 length;
    EFI_STATUS status = file->SetPosition(file, END_OF_FILE);

    if (status == EFI_SUCCESS)
        status = file->GetPosition(file, &length);
    return status == EFI_SUCCESS ? file->SetPosition(file, length - min_u64(length, size)) : status;
}

/* `path` holds a folder of `folder_length` characters, and gets the name appended. */
static EFI_STATUS read_part(CHAR16 path[WIDE_PATH_LENGTH], size_t folder_length, const char *name,
                            void *bytes, size_t *size, bool tail)
{
    EFI_FILE *file;
    UINTN count = *size;

    firmware_widen(path + folder_length, WIDE_PATH_LENGTH - folder_length, name);

    EFI_STATUS status = open_wide(path, VOLUME_READ, 0, &file);
    if (status == EFI_SUCCESS) {
        if (tail)
            status = volume_seek_tail(file, count);
        if (status == EFI_SUCCESS)
            status = file->Read(file, &count, bytes);
        file->Close(file);
    }
    *size = status == EFI_SUCCESS ? count : 0;
    return status;
}

EFI_STATUS volume_read_head(const char *path, void *bytes, size_t *size)
{
    return read_part((CHAR16[WIDE_PATH_LENGTH]){0}, 0, path, bytes, size, false);
}

EFI_STATUS volume_read_beside(const char *name, void *bytes, size_t *size)
{
    CHAR16 path[WIDE_PATH_LENGTH];
    size_t length = program_folder(path);

    return read_part(path, length + strlen(name) < WIDE_PATH_LENGTH ? length : 0, name, bytes, size, false);
}

EFI_STATUS volume_read_tail(const char *path, void *bytes, size_t *size)
{
    return read_part((CHAR16[WIDE_PATH_LENGTH]){0}, 0, path, bytes, size, true);
}

bool volume_next_name(EFI_FILE *folder, char *name, size_t size)
{
    union entry entry;
    const CHAR16 *wide = (const CHAR16 *)(entry.bytes + offsetof(EFI_FILE_INFO, FileName));
    UINTN entry_size = sizeof(entry);
    size_t length = 0;

    if (folder->Read(folder, &entry_size, &entry) != EFI_SUCCESS || !entry_size)
        return false;
    for (; wide[length] && length + 1 < size; length++) {
        CHAR16 character = wide[length];

        if (character >= 'A' && character <= 'Z')
            character += 'a' - 'A';
        name[length] = (char)(character <= '~' ? character : '?');
    }
    name[length] = '\0';
    return true;
}

bool volume_is_folder(EFI_FILE *file)
{
    EFI_GUID kind = EFI_FILE_INFO_ID;
    union entry entry;
    UINTN size = sizeof(entry);

    return file->GetInfo(file, &kind, &size, &entry) == EFI_SUCCESS &&
           (entry.info.Attribute & EFI_FILE_DIRECTORY);
}

const char *volume_explain(EFI_STATUS status)
{
    static char text[48];

    switch (status) {
    case EFI_UNSUPPORTED:
        return "the payload was not loaded from a volume with files";
    case EFI_WRITE_PROTECTED:
        return "the volume is read-only";
    case EFI_ACCESS_DENIED:
        return "the firmware denies access";
    case EFI_VOLUME_FULL:
        return "the volume is full";
    case EFI_VOLUME_CORRUPTED:
        return "the file system is damaged";
    case EFI_NO_MEDIA:
    case EFI_MEDIA_CHANGED:
        return "the medium was removed";
    case EFI_DEVICE_ERROR:
        return "the device reports an error, or was removed";
    case EFI_INVALID_PARAMETER:
        return "the firmware no longer knows the file, as when the medium was removed";
    case EFI_NOT_FOUND:
        return "the firmware cannot find the file";
    case EFI_NOT_READY:
    case EFI_NO_RESPONSE:
    case EFI_TIMEOUT:
        return "the device does not answer, or was removed";
    case EFI_OUT_OF_RESOURCES:
        return "the firmware is out of memory";
    default:
        format(text, sizeof(text), "the firmware reports error %lu", (uint64_t)status & UINT32_MAX);
        return text;
    }
}
