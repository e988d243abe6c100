"""The bash that makes a host's mounts, under ``$root``. ``view`` chooses among its functions."""

FUNCTIONS = r"""
mount -n -t tmpfs -o mode=755 ptl "$scratch"
root=$scratch/root count=0 limit=1G
# fresh FOLDER MODE: an empty folder. A link there might lead out of $root.
fresh() {
    [[ ! -L $root$1 ]] || rm "$root$1"
    mount -n -t tmpfs -o "mode=$2,X-mount.mkdir" ptl "$root$1"
}
# overlay SOURCE FOLDER [SUBFOLDER...]: the subfolders are root's, whoever has them in the source.
overlay() {
    count=$((count + 1))
    local source=$1 target=$root$2 upper=$scratch/$count/upper work=$scratch/$count/work
    shift 2
    mkdir -p "$upper" "$work" "$target" "${@/#/"$upper/"}" &&
    chmod --reference="$source" "$upper" &&
    cd "$source" &&
    mount -n -t overlay -o "lowerdir=.,upperdir=$upper,workdir=$work,$layers" ptl "$target"
}
# copy SOURCE FOLDER: all that the caller can read, as root's.
copy() {
    fresh "$2" "755,size=$limit"
    tar -C "$1/" --one-file-system --ignore-failed-read -cf - . 2>/dev/null |
        tar -C "$root$2" --no-same-owner -xpf - 2>&1 | tail -n 1
    ((PIPESTATUS[1] == 0)) || {
        echo "$1 cannot be overlaid, and a copy may take at most $limit: use a smaller folder," \
            "or let everybody read this one (chmod o+rx)"
        exit 1
    }
    mount -n -o remount,size=50% "$root$2"
}
# lend PATH: a file or folder of the machine, which cannot be changed.
lend() { mount -n --bind "$1" "$root$1"; mount -n -o remount,bind,ro "$root$1"; }
# outline FOLDER: its links and files, the large ones lent, and its subfolders empty.
outline() {
    local small=(-type l -o -type f -size -1024k -readable) file
    fresh "$1" 755
    [[ -r $1 ]] || return 0
    cd "$1"
    find . -mindepth 1 -maxdepth 1 \( -type d -o "${small[@]}" \) -print0 |
        tar --null --no-recursion --ignore-failed-read -T - -cf - 2>/dev/null |
        tar -C "$root$1" --no-same-owner -xpf -
    while IFS= read -rd '' file; do
        : >"$root${1%/}/$file"
        lend "${1%/}/$file"
    done < <(find . -maxdepth 1 -type f -size +1023k -readable -printf '%P\0')
}
# frame FOLDER: its outline, with the subfolders lent.
frame() {
    local folder
    outline "$1"
    while IFS= read -rd '' folder; do
        mkdir -p "$root$1/$folder"
        lend "$1/$folder"
    done < <(find "$1/" -mindepth 1 -maxdepth 1 -type d -executable -printf '%P\0')
}
"""

_DEVICES = "null zero full random urandom tty"
#: The root folder and the devices, for root.
PRIVILEGED = f"""
layers=redirect_dir=on
overlay / /
fresh /dev 755
(cd /dev; cp -a {_DEVICES} "$root/dev")
"""
#: An ordinary user can't make a device, nor use the attributes in which root's overlays keep notes.
UNPRIVILEGED = "layers=userxattr"
LENT_DEVICES = f"""
fresh /dev 755
for name in {_DEVICES}; do : >"$root/dev/$name"; mount -n --bind /dev/$name "$root/dev/$name"; done
"""
KERNEL = """
cp -a /dev/{fd,stdin,stdout,stderr} "$root/dev"
mkdir -m 1777 "$root/dev/shm"
ln -s pts/ptmx "$root/dev/ptmx"
mount -n -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5,X-mount.mkdir ptl "$root/dev/pts"
mount -n -t sysfs -o ro,X-mount.mkdir ptl "$root/sys"
mount -n -t proc -o X-mount.mkdir ptl "$root/proc"
mount -n --bind -o ro "$root/proc/sys" "$root/proc/sys"
"""
#: Setuid to the machine's root means nothing in a user namespace, and RHEL lets nobody read sudo to
#: copy it. So the real one is started by a shell that is setuid to the host's root.
SUDO = r"""
sudo=$(realpath "$(type -P sudo)")
install -D -m 4755 "$BASH" "$root/run/setuid/bash"
: >"$root/run/setuid/sudo"
mount -n --bind "$sudo" "$root/run/setuid/sudo"
rm "$root$sudo"
printf '#!/run/setuid/bash -p\nexec -a sudo /run/setuid/sudo "$@"\n' >"$root$sudo"
chmod 755 "$root$sudo"
"""
SWITCH = """
cd "$root"
pivot_root . .
umount -n -l .
cd /
"""
