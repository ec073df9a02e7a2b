# passes: lay-out tabulate
function main {
  %x = input f32[99, 64]
  %w = parameter f32[2, 64, 4]
  %y = compute f32[99, 8] (i, j) max(k < 64) %x[i, k] + %w[j // 4, k, j % 4]
  return %y
}
# gives:
# function main {
#   %x = input f32[99, 64]
#   %w = parameter f32[2, 64, 4]
#   %y = compute f32[99, 8] (i, j) max(k < 64) %x[i, k] + %w[j // 4, k, j % 4]
#   return %y
# }
