/* The UEFI entry: reads the options, fills in struct platform, runs the suite and ends. */
#include "boot/config.h"
#include "boot/run.h"
#include "boot/script_file.h"
#include "boot/serial.h"
#include "boot/uefi/cpus.h"
#include "boot/uefi/display.h"
#include "boot/uefi/firmware_port.h"
#include "boot/uefi/mapping.h"
#include "boot/uefi/saved_report.h"
#include "boot/uefi/screen.h"
#include "boot/uefi/start.h"
#include "boot/uefi/volume.h"
#include "pmu/script/parse.h"

#define CONFIG_FILE   "pmucheck.cfg"
#define WATCHDOG_CODE 0x10000 /* those below belong to the firmware */

#define SHELL_PARAMETERS_GUID                                                                                \
    FIRMWARE_GUID(0x752f3136, 0x4e16, 0x4fdc, 0xa2, 0x2a, 0xe5, 0xf4, 0x68, 0x12, 0xf4, 0xca)
/* The EFI 1.10 shell's, which some firmware still has built in. */
#define SHELL_INTERFACE_GUID                                                                                 \
    FIRMWARE_GUID(0x47c7b223, 0xc42a, 0x11d2, 0x8e, 0x57, 0x00, 0xa0, 0xc9, 0x69, 0x72, 0x3b)

static struct settings settings;
static bool in_last_check;

_Static_assert(SCRIPT_FILE_LIMIT == SETTINGS_FILE_LIMIT, "one buffer holds either file");
static uint8_t bytes[SETTINGS_FILE_LIMIT + 1];

/* Into `bytes`, from the program's folder or else the root. Notepad may have added a hidden .txt. */
static EFI_STATUS read_file(const char *name, size_t *size)
{
    EFI_STATUS status = EFI_NOT_FOUND;

    for (unsigned i = 0; i < 4 && status == EFI_NOT_FOUND; i++) {
        char spelling[OPTIONS_NAME_SIZE + sizeof(".txt")];

        format(spelling, sizeof(spelling), "%s%s", name, i % 2 ? ".txt" : "");
        *size = sizeof(bytes);
        status = (i < 2 ? volume_read_beside : volume_read_head)(spelling, bytes, size);
    }
    return status;
}

static void read_config_file(void)
{
    size_t size;
    EFI_STATUS status = read_file(CONFIG_FILE, &size);

    if (status == EFI_SUCCESS)
        config_read_file(&settings, bytes, size);
    else if (status != EFI_NOT_FOUND && status != EFI_UNSUPPORTED)
        format(settings.error, sizeof(settings.error), CONFIG_FILE " cannot be read: %s",
               volume_explain(status));
}

/* Neither the script nor the options are signed, and a script can write any MSR. */
static void read_script_file(void)
{
    char why[128];
    size_t size;

    if (firmware_secure_boot()) {
        script_file_refuse(&settings, "is refused under Secure Boot, since it would give anyone ring 0");
        return;
    }

    EFI_STATUS status = read_file(settings.script_name, &size);
    if (status == EFI_SUCCESS) {
        script_file_read(&settings, bytes, size);
        return;
    }
    format(why, sizeof(why), "cannot be read: %s", volume_explain(status));
    script_file_refuse(&settings, why);
}

static void read_settings(bool from_shell)
{
    const EFI_LOADED_IMAGE *image = firmware_loaded_image();

    settings_reset(&settings);
    settings.end = from_shell ? END_RETURN : END_WAIT;
    read_config_file();
    config_read_load_options(&settings, image->LoadOptions, image->LoadOptionsSize, from_shell);
    if (script_file_wanted(&settings))
        read_script_file();
}

static void open_serial(void)
{
    static const struct serial_driver driver = {firmware_port_address, firmware_port_open,
                                                firmware_port_write, firmware_port_close};
    static struct serial_machine machine = {
        .acpi.reach = mapping_reads, .reach_device = mapping_writes, .driver = &driver};

    machine.acpi.rsdp = (uintptr_t)firmware_configuration((EFI_GUID)ACPI_20_TABLE_GUID);
    if (!machine.acpi.rsdp)
        machine.acpi.rsdp = (uintptr_t)firmware_configuration((EFI_GUID)ACPI_TABLE_GUID);
    run_add_warning(serial_open(&settings.serial, &machine));
}

static void write_line(const char *line)
{
    serial_write_line(line);
    saved_report_write_line(line);
    screen_report_line(line);
    if (run_may_stop_after(line)) {
        saved_report_flush();
        serial_drain();
    }
}

static void check_starting(unsigned number, unsigned total)
{
    in_last_check = number == total;
    screen_check_starting(number, total);
}

static void check_finished(const struct check *check, const struct result *result)
{
    /* After this there is no place in the report to say that the volume is full. */
    if (in_last_check)
        saved_report_flush();
    const char *warning = saved_report_take_warning();

    if (warning)
        report_comment("warning", "%s", warning);
    screen_check_finished(check, result);
}

static enum verdict run(void)
{
    struct platform platform = {
        .firmware = firmware_describe(),
        .fatal_checks = saved_report_fatal_checks(),
        .tsc_hz = firmware_tsc_hz(),
        .write_line = write_line,
        .check_starting = check_starting,
        .check_finished = check_finished,
    };

    run_add_warning(cpus_attach(&platform));
    return run_suite(&settings, &platform);
}

EFI_STATUS efi_main(EFI_HANDLE image, EFI_SYSTEM_TABLE *system_table)
{
    static const EFI_STATUS statuses[] = {
        [VERDICT_PASS] = EFI_SUCCESS,
        [VERDICT_FAIL] = EFI_DEVICE_ERROR,
        [VERDICT_INCOMPLETE] = EFI_ABORTED,
        [VERDICT_NO_PMU] = EFI_UNSUPPORTED,
        [VERDICT_BAD_OPTIONS] = EFI_INVALID_PARAMETER,
    };

    firmware_attach(image, system_table);
    boot_services->SetWatchdogTimer(0, WATCHDOG_CODE, 0, NULL);
    bool from_shell =
        firmware_protocol(image, SHELL_PARAMETERS_GUID) || firmware_protocol(image, SHELL_INTERFACE_GUID);
    read_settings(from_shell);
    open_serial();
    screen_open(serial_in_use());
    if (settings.save)
        saved_report_open();
    run_add_warning(saved_report_take_warning());
    run_add_warning(saved_report_unfinished());

    enum verdict verdict = run();

    saved_report_close();
    serial_close();
    screen_finish(verdict, saved_report_path());
    if (settings.end == END_POWEROFF || settings.end == END_REBOOT)
        system_table->RuntimeServices->ResetSystem(
            settings.end == END_REBOOT ? EfiResetCold : EfiResetShutdown, EFI_SUCCESS, 0, NULL);
    if (settings.end != END_RETURN)
        screen_wait();
    display_close(from_shell);
    return statuses[verdict];
}
