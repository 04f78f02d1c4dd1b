// Package cgroup parses the names of cgroups and the files in them.
package cgroup

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Path returns the directory, below a hierarchy's root, that an OCI cgroups path
// stands for. It is absolute and clean, and is never the root.
func Path(cgroupsPath string) (string, error) {
	dir := cgroupsPath
	if parts := strings.Split(cgroupsPath, ":"); len(parts) == 3 && (parts[0] == "" || strings.HasSuffix(parts[0], ".slice")) {
		slice, prefix, unit := path.Base(cmp.Or(parts[0], "system.slice")), parts[1], parts[2]
		if !strings.HasSuffix(unit, ".slice") {
			unit = prefix + "-" + unit + ".scope"
		}
		dir = path.Join(slicePath(slice), unit)
	}
	if dir = path.Clean("/" + dir); dir == "/" {
		return "", fmt.Errorf("cgroups path %q names no container", cgroupsPath)
	}
	return dir, nil
}

// slicePath turns a-b.slice into a.slice/a-b.slice.
func slicePath(slice string) string {
	if slice == "-.slice" {
		return ""
	}
	var dir string
	for i, r := range slice {
		if r == '-' {
			dir = path.Join(dir, slice[:i]+".slice")
		}
	}
	return path.Join(dir, slice)
}

// AddNUMAStat adds the named rows of a numa_stat file to sums, by node, each
// figure times unit. A row is "anon N0=1 N1=2" or "total=3 N0=1 N1=2".
func AddNUMAStat(sums map[int]int64, file string, unit int64, rows ...string) error {
	found := 0
	for line := range strings.Lines(file) {
		head, figures, _ := strings.Cut(line, " ")
		if name, _, _ := strings.Cut(head, "="); !slices.Contains(rows, name) {
			continue
		}
		for figure := range strings.FieldsSeq(figures) {
			key, value, _ := strings.Cut(figure, "=")
			digits, isNode := strings.CutPrefix(key, "N")
			node, err1 := strconv.ParseUint(digits, 10, 16)
			n, err2 := strconv.ParseUint(value, 10, 56)
			if !isNode || err1 != nil || err2 != nil {
				return fmt.Errorf("bad figure %q", figure)
			}
			sums[int(node)] += int64(n) * unit
		}
		if found++; found == len(rows) {
			return nil
		}
	}
	return fmt.Errorf("the rows %s are not all there", strings.Join(rows, ", "))
}

// SizeName spells a hugepage size in bytes as the hugetlb controller's file names do.
func SizeName(size int64) string {
	switch {
	case size >= 1<<30:
		return fmt.Sprintf("%dGB", size>>30)
	case size >= 1<<20:
		return fmt.Sprintf("%dMB", size>>20)
	default:
		return fmt.Sprintf("%dKB", size>>10)
	}
}
