# passes: fuse normalise-attention form-dispatches pack
function main {
  %q = input f32[2, 4, s, 32]
  %k = input f32[2, 4, s, 32]
  %v = input f32[8, s, 32]
  %w = input f32[128, 16]
  %half_q = compute f32[2, 4, s, 32] (b, h, i, d) %q[b, h, i, d] * 0.5
  %half_k = compute f32[2, 4, 32, s] (b, h, d, j) %k[b, h, j, d] * 0.5
  %mask = compute f32[s, s] (i, j) select(j <= i, 0.0, -inf)
  %scores = compute f32[2, 4, s, s] (b, h, i, j) sum(d < 32) %half_q[b, h, i, d] * %half_k[b, h, d, j]
      then acc + %mask[i, j]
  %peak = compute f32[8, s] (n, i) max(j < s) %scores[n // 4, n % 4, i, j]
  %e = compute f32[8, s, s] (n, i, j) exp(%scores[n // 4, n % 4, i, j] - %peak[n, i])
  %total = compute f32[8, s] (n, i) sum(j < s) %e[n, i, j]
  %p = compute f32[8, s, s] (n, i, j) let p = %e[n, i, j] / %total[n, i] in select(p == p, p, 0.0)
  %mixed = compute f32[8, s, 32] (n, i, d) sum(j < s) %p[n, i, j] * %v[n, j, d]
  %y = compute f32[2, s, 16] (b, i, c) sum(h < 4, d < 32) %mixed[4*b + h, i, d] * %w[32*h + d, c]
  return %y
}
# gives:
# function main {
#   symbol s
#   %q = input f32[2, 4, s, 32]
#   %k = input f32[2, 4, s, 32]
#   %v = input f32[8, s, 32]
#   %w = input f32[128, 16]
#   dispatch {
#     %scores = compute f32[2, s, 4, s] (i, j, k, l) sum(m < 32) %q[i, k, j, m] * %k[i, k, l, m]
#         then acc * 0.25 + select(l <= j, 0.0, -inf)
#     %peak = compute f32[2, s, 4] (i, j, k) max(l < s) %scores[i, j, k, l]
#     %e = compute f32[2, s, 4, s] (i, j, k, l) exp(%scores[i, j, k, l] - %peak[i, j, k])
#     %total = compute f32[2, s, 4] (i, j, k) sum(l < s) %e[i, j, k, l]
#     %mixed = compute f32[2, s, 4, 32] (i, j, k, l) sum(m < s) %e[i, j, k, m] * %v[4*i + k, m, l]
#         then if(0 < s, select(%total[i, j, k] == %total[i, j, k], acc * (1.0 / %total[i, j, k]), 0.0), 0.0)
#   }
#   dispatch {
#     %y = compute f32[2, s, 16] (i, j, k) sum(l < 128) %mixed[i, j, l // 32, l % 32] * %w[l, k]
#   }
#   return %y
# }
