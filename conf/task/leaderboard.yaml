name: leaderboard
