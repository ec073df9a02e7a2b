# passes: shard
function main {
  %x = input f32[16]
  %a = compute f32[16] (i) exp(%x[i]) sharded [0: 1 1] on 0 1
  %b = compute f32[14] (i) sum(k < 3) %a[i + k]
  return %b
}
# gives:
# function main {
#   %x = input f32[16]
#   %a = compute f32[8] (i) exp(%x[i]) on 0
#   %a'2 = compute f32[8] (i) exp(%x[i + 8]) on 1
#   %a'3 = compute f32[2] (i) %a'2[i] on 1
#   %a'4 = compute f32[10] (i) if(i < 8, %a[i], %a'3[i - 8]) on 0 from "joining shards"
#   %b = compute f32[8] (i) sum(j < 3) %a'4[i + j] on 0
#   %b'2 = compute f32[6] (i) sum(j < 3) %a'2[i + j] on 1
#   %b'3 = compute f32[14] (i) if(i < 8, %b[i], %b'2[i - 8]) on 0 from "joining shards"
#   return %b'3
# }
