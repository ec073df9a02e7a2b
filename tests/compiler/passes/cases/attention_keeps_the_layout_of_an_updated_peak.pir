# passes: normalise-attention
function main {
  %q = input f32[2, 4, 16, 32]
  %k = input f32[2, 4, 16, 32]
  %v = input f32[2, 4, 16, 32]
  %w = input f32[128, 16]
  %s = compute f32[2, 4, 16, 16] (b, h, i, j) sum(d < 32) %q[b, h, i, d] * %k[b, h, j, d]
  %peak = compute f32[2, 4, 16] (b, h, i) max(j < 16) %s[b, h, i, j]
  %e = compute f32[2, 4, 16, 16] (b, h, i, j) exp(%s[b, h, i, j] - %peak[b, h, i])
  %total = compute f32[2, 4, 16] (b, h, i) sum(j < 16) %e[b, h, i, j]
  %p = compute f32[2, 4, 16, 16] (b, h, i, j) %e[b, h, i, j] / %total[b, h, i]
  %mixed = compute f32[2, 4, 16, 32] (b, h, i, d) sum(j < 16) %p[b, h, i, j] * %v[b, h, j, d]
  %y = compute f32[2, 16, 16] (b, i, c) sum(h < 4, d < 32) %mixed[b, h, i, d] * %w[32*h + d, c]
  %first = update %peak set [0, 3, 15] = 0.0
  return %y, %first
}
# gives:
# function main {
#   %q = input f32[2, 4, 16, 32]
#   %k = input f32[2, 4, 16, 32]
#   %v = input f32[2, 4, 16, 32]
#   %w = input f32[128, 16]
#   %s = compute f32[2, 4, 16, 16] (i, j, k, l) sum(m < 32) %q[i, j, k, m] * %k[i, j, l, m]
#   %peak = compute f32[2, 4, 16] (i, j, k) max(l < 16) %s[i, j, k, l]
#   %e = compute f32[2, 4, 16, 16] (i, j, k, l) exp(%s[i, j, k, l] - %peak[i, j, k])
#   %total = compute f32[2, 4, 16] (i, j, k) sum(l < 16) %e[i, j, k, l]
#   %mixed = compute f32[2, 4, 16, 32] (i, j, k, l) sum(m < 16) %e[i, j, k, m] * %v[i, j, m, l]
#       then acc * (1.0 / %total[i, j, k])
#   %y = compute f32[2, 16, 16] (i, j, k) sum(l < 4, m < 32) %mixed[i, l, j, m] * %w[32*l + m, k]
#   %first = update %peak set [0, 3, 15] = 0.0
#   return %y, %first
# }
