#!/bin/sh
# Installs what a job needs and this machine lacks: tools/setup.sh run|kvm-on-model|xen-on-model|bochs|gdb|test|deep
#
# On Debian and Ubuntu it uses apt-get, through sudo unless it is root. Elsewhere, or with
# PMUCHECK_NO_INSTALL=1, it only names what is missing. It exits with 2 if anything still is.
set -eu

job=${1:-}
# The tests point this at a made-up system.
system=${PMUCHECK_SYSTEM_ROOT:-}
cross=${CROSS_COMPILE:-}
PATH=$PATH:$system/usr/sbin

say() {
    echo "setup: $*" >&2
}

program() {
    command -v "$1" >/dev/null
}

file() {
    for path; do
        [ ! -e "$system$path" ] || return 0
    done
    return 1
}

# The tests run in Debian's Python, unless only the python3 first on PATH has pytest. That one needs them all.
module() {
    packages=/usr/lib/python3/dist-packages
    if [ "$family" = debian ] && { file $packages/pytest || ! python3 -c "import pytest" 2>/dev/null; }; then
        file "$packages/$1"
    else
        python3 -c "import $1" 2>/dev/null
    fi
}

firmware() {
    find "$system/usr/share/OVMF" "$system/usr/share/ovmf" "$system/usr/share/edk2" \
        "$system/usr/share/edk2-ovmf" -name 'OVMF*.*' 2>/dev/null | grep -q .
}

clang_runtime() {
    program clang && find "$(clang -print-resource-dir)/lib" -name 'libclang_rt.fuzzer*' 2>/dev/null | grep -q .
}

# need DEBIAN FEDORA ARCH TEST...: the package's name on each, and the command that finds it present.
need() {
    case $family in
    fedora) package=$2 ;;
    arch) package=$3 ;;
    *) package=$1 ;;
    esac
    shift 3
    "$@" || case " $missing " in
    *" $package "*) ;;
    *) missing="${missing:+$missing }$package" ;;
    esac
}

needs_to_build() {
    need make make make program make
    need python3 python3 python program python3
    need nasm nasm nasm program "${NASM:-nasm}"
    need mtools mtools mtools program mformat
    need gcc gcc gcc program gcc
    need libc6-dev glibc-devel glibc file /usr/include/stdint.h
    if [ "$(uname -m)" = x86_64 ]; then
        efi=gnu-efi
        need binutils binutils binutils program "${cross}objcopy"
    else
        # Only the amd64 package has the x86-64 headers.
        efi=gnu-efi:amd64
        cross=${cross:-x86_64-linux-gnu-}
        need gcc-x86-64-linux-gnu gcc-x86_64-linux-gnu x86_64-linux-gnu-gcc program "${cross}gcc"
        need binutils-x86-64-linux-gnu binutils-x86_64-linux-gnu x86_64-linux-gnu-binutils program "${cross}objcopy"
    fi
    need $efi gnu-efi-devel gnu-efi file "${EFI_INCLUDE:-/usr/include/efi}/x86_64/efibind.h"
    need ovmf edk2-ovmf edk2-ovmf firmware
}

needs_to_run() {
    needs_to_build
    need qemu-system-x86 qemu-system-x86-core qemu-system-x86 program qemu-system-x86_64
}

needs_to_fetch_from_debian() {
    needs_to_run
    if [ "$family" = debian ]; then
        need debian-archive-keyring - - file /usr/share/keyrings/debian-archive-keyring.gpg
    fi
}

needs_for_kvm_on_model() {
    needs_to_fetch_from_debian
    need busybox-static busybox busybox program busybox
    need cpio cpio cpio program cpio
    need kmod kmod kmod program modinfo
    need xz-utils xz xz program xz
    need zstd zstd zstd program zstd
    need util-linux util-linux util-linux program chrt
}

needs_for_bochs() {
    needs_to_build
    need bochs bochs bochs program bochs
    if [ "$family" = debian ]; then
        need bochs-term - - file "/usr/lib/$(uname -m)-linux-gnu/bochs/plugins/libbx_term_gui.so"
    fi
}

needs_for_gdb() {
    need gdb gdb gdb program gdb
}

needs_to_test() {
    needs_for_gdb
    needs_for_kvm_on_model
    needs_for_bochs
    need git git git program git
    need perl perl-Test-Harness perl program prove
    need groff-base groff-base groff program groff
    need xorriso xorriso libisoburn program xorriso
    need sbsigntool sbsigntools sbsigntools program sbsign
    need openssl openssl openssl program openssl
    need grub-common grub2-tools-extra grub program grub-mkrescue
    need grub-pc-bin grub2-pc-modules grub file /usr/lib/grub/i386-pc/multiboot.mod
    need gpg gnupg2 gnupg program gpg
    need gpg-agent gnupg2 gnupg program gpg-agent
    need gdisk gdisk gptfdisk program sgdisk
    need dosfstools dosfstools dosfstools program fsck.fat
    need libcmocka-dev libcmocka-devel cmocka file /usr/include/cmocka.h
    need clang clang clang program clang
    need clang-format clang-tools-extra clang program clang-format
    need clang-tidy clang-tools-extra clang program clang-tidy
    need shellcheck ShellCheck shellcheck program shellcheck
    need flake8 python3-flake8 flake8 program flake8
    need mypy python3-mypy mypy program mypy
    need python3-pytest python3-pytest python-pytest module pytest
    need python3-pytest-xdist python3-pytest-xdist python-pytest-xdist module xdist
    need python3-yaml python3-pyyaml python-yaml module yaml
    need python3-jsonschema python3-jsonschema python-jsonschema module jsonschema
    # Ubuntu has Chromium only as a snap; the browser tests skip without it.
    if [ "$distribution" = debian ]; then
        need chromium - - program chromium
        need chromium-driver - - program chromedriver
        need python3-selenium - - module selenium
    fi
}

needs_to_test_deeply() {
    needs_to_test
    need libclang-rt-dev compiler-rt compiler-rt clang_runtime
    need qemu-utils qemu-img qemu-img program qemu-img
    need libvirt-clients libvirt-client libvirt program virt-xml-validate
    need libxml2-utils libxml2 libxml2 program xmllint
    need grub-efi-amd64-bin grub2-efi-x64-modules grub file /usr/lib/grub/x86_64-efi/chain.mod
    need systemd-boot-efi systemd-boot-unsigned systemd file /usr/lib/systemd/boot/efi/systemd-bootx64.efi
    if [ "$family" = debian ]; then
        need u-boot-qemu - - file /usr/lib/u-boot/qemu-x86_64/u-boot.rom
        need debootstrap - - program debootstrap
    fi
    if [ "$distribution" = debian ]; then
        need linux-perf - - program perf
    fi
}

find_missing() {
    missing=
    case $job in
    run) needs_to_run ;;
    kvm-on-model) needs_for_kvm_on_model ;;
    xen-on-model) needs_to_fetch_from_debian ;;
    bochs) needs_for_bochs ;;
    gdb) needs_for_gdb ;;
    test) needs_to_test ;;
    deep) needs_to_test_deeply ;;
    *)
        say "usage: tools/setup.sh run|kvm-on-model|xen-on-model|bochs|gdb|test|deep"
        exit 2
        ;;
    esac
}

give_up() {
    say "$1; these packages are missing: $missing"
    case $family in
    debian) say "install them with: sudo apt-get install --no-install-recommends $missing" ;;
    fedora) say "install them with: sudo dnf install $missing" ;;
    arch) say "install them with: sudo pacman -S $missing" ;;
    *) say "those are Debian's names for them" ;;
    esac
    exit 2
}

apt_get() {
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=600 "$@" </dev/null >&2
}

install_missing() {
    as_root=
    if [ "$(id -u)" != 0 ]; then
        program sudo || give_up "this is not root, and there is no sudo"
        as_root=sudo
    fi
    say "installing with ${as_root:+sudo }apt-get (PMUCHECK_NO_INSTALL=1 prevents this): $missing"
    # One broken source must not stop us: the lists may be good enough.
    apt_get update || say "apt-get update failed; going on with the lists there are"
    # shellcheck disable=SC2086 # one word a package
    apt_get install -y --no-install-recommends $missing || give_up "apt-get failed"
}

release=$(sed -n 's/"//g; s/^ID=//p; s/^ID_LIKE=/like /p' "$system/etc/os-release" 2>/dev/null || true)
distribution=$(echo "$release" | grep -v '^like ' || true)
case $release in
*debian* | *ubuntu*) family=debian ;;
*fedora* | *rhel*) family=fedora ;;
*arch*) family=arch ;;
*) family=other ;;
esac

find_missing
[ -n "$missing" ] || exit 0
[ "${PMUCHECK_NO_INSTALL:-0}" = 0 ] || give_up "PMUCHECK_NO_INSTALL is set"
[ "$family" = debian ] || give_up "only Debian and Ubuntu are set up automatically"

case $missing in
*:amd64*)
    dpkg --print-foreign-architectures | grep -qx amd64 ||
        give_up "first run 'sudo dpkg --add-architecture amd64', or point EFI_INCLUDE at GNU-EFI's inc directory"
    ;;
esac

# Two runs at once must not both call apt-get. The second finds the work done.
exec 9<"$0"
flock 9
find_missing
[ -z "$missing" ] || install_missing
find_missing
[ -z "$missing" ] || give_up "apt-get did not provide everything"
