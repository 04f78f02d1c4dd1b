package hardware

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxCPU is far above the kernel's limit, and keeps a damaged range from filling memory.
const maxCPU = 1 << 16

// ParseList turns a list of CPUs or zones, such as "0-2,8", into ascending numbers. Unlike cpuset.Parse it
// builds no map, which for a shared pool of hundreds would slow each container's start.
func ParseList(list string) ([]int, error) {
	var ids []int
	for part := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == ' ' }) {
		low, high, isRange := strings.Cut(part, "-")
		if !isRange {
			high = low
		}
		first, lowErr := strconv.Atoi(low)
		last, highErr := strconv.Atoi(high)
		if lowErr != nil || highErr != nil || first > last || last >= maxCPU || len(ids) >= maxCPU {
			return nil, fmt.Errorf("bad CPU list %.40q", list)
		}
		for id := first; id <= last; id++ {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), nil
}
