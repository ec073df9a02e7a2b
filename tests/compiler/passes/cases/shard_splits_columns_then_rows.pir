# passes: shard
function main {
  %x = input f32[n, 4]
  %up = parameter f32[4, 12] sharded [1: 2 1] on 0 1
  %down = parameter f32[12, 4]
  %hidden = compute f32[n, 12] (i, j) sum(k < 4) %x[i, k] * %up[k, j] then max(acc, 0.0)
  %y = compute f32[n, 4] (i, j) sum(k < 12) %hidden[i, k] * %down[k, j] then acc + %x[i, j]
  return %y
}
# gives:
# function main {
#   symbol n
#   %x = input f32[n, 4]
#   %up = parameter f32[4, 12]
#   %down = parameter f32[12, 4]
#   %up'2 = compute f32[4, 8] (i, j) %up[i, j]
#   %hidden = compute f32[n, 8] (i, j) sum(k < 4) %x[i, k] * %up'2[k, j] then max(acc, 0.0) on 0
#   %up'3 = compute f32[4, 4] (i, j) %up[i, j + 8]
#   %hidden'2 = compute f32[n, 4] (i, j) sum(k < 4) %x[i, k] * %up'3[k, j] then max(acc, 0.0) on 1
#   %down'2 = compute f32[8, 4] (i, j) %down[i, j]
#   %y = compute f32[n, 4] (i, j) sum(k < 8) %hidden[i, k] * %down'2[k, j] on 0
#   %down'3 = compute f32[4, 4] (i, j) %down[i + 8, j]
#   %y'2 = compute f32[n, 4] (i, j) sum(k < 4) %hidden'2[i, k] * %down'3[k, j] on 1
#   %y'3 = compute f32[n, 4] (i, j) %y[i, j] + %y'2[i, j] + %x[i, j] on 0 from "reducing shards"
#   return %y'3
# }
