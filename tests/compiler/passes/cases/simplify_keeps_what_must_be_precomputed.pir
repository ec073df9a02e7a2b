# passes: simplify
function main {
  %c = parameter f32[2]
  %a = compute f32[100000, 2] (i, j) %c[j]
  %b = precomputed f32[100000, 2] (i, j) %c[j]
  %d = precomputed f32[100000, 2] (i, j) -%b[i, j]
  return %a, %d
}
# gives:
# function main {
#   %c = parameter f32[2]
#   %a = compute f32[100000, 2] (i, j) %c[j]
#   %b = precomputed f32[100000, 2] (i, j) %c[j]
#   %d = precomputed f32[100000, 2] (i, j) -%b[i, j]
#   return %a, %d
# }
