// The JSON file that plait-calibrate writes and plait-compile reads. docs/placement.md describes
// it, and docs/clusters.md its form for a cluster.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/schedule/profile.h"

namespace plait::compiler {

std::string to_json(const Profile& profile);

// Throws, naming the key at fault, or the line and the column.
Profile parse_profile(std::string_view text);

// The part of `measured` that is about `devices`, in their order. Each takes an entry that has its
// first kind, its index and its keys, `budget` and `arch` aside: the one with its name, or else the
// first that is left. Throws if there is none.
Profile profile_for(std::span<const DeviceSpec> devices, const Profile& measured);

// The last two together. Errors start with the path.
Profile read_profile(const std::string& path, std::span<const DeviceSpec> devices);

// The devices of the cluster that the file describes, host by host. None if it only has speeds.
std::vector<DeviceSpec> read_cluster_devices(const std::string& path);

}  // namespace plait::compiler
