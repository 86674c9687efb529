# The growth in each community (data.communities, or detected)
target: community_growth
